// Package weftv1 is the Go form of Weft's protocol buffers.
//
// The public API is AgentService, ConfigService, DiagnosisService, FabricService,
// InspectService, SegmentService, SignInService, StatusService, the methods of
// IdentityService for tokens, and the messages that these use.
//
// The rest is between Weft's own parts: ControlService, InquiryService,
// ProbeService, IdentityService's Join and Renew, and what agents send each other.
// It stays compatible so that releases can be mixed, but is not for other programs.
package weftv1
