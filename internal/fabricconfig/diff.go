package fabricconfig

import (
	"fmt"
	"maps"
	"slices"

	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// factsOf states all of a canonical configuration's content, by subject. Both the
// cookie and the difference come from it, so a new field must be added here.
func factsOf(config *weftv1.Configuration) map[string]string {
	facts := map[string]string{"join": config.GetJoin()}
	if config.GetLinks().GetRequireEncryption() {
		facts["links require_encryption"] = ""
	}
	if policy := RDMAOf(config.GetLinks()); policy != RDMAOff {
		facts["links rdma"] = string(policy)
	}
	if unknown := config.GetLinks().ProtoReflect().GetUnknown(); len(unknown) > 0 {
		facts["links of a later release"] = fmt.Sprintf("%x", unknown)
	}
	for _, partition := range config.GetPartitions() {
		facts["partition "+partition.GetName()] = ""
	}
	for _, name := range config.GetRemoved() {
		facts["removed "+name] = ""
	}
	for _, member := range config.GetMembers() {
		subject := "member " + member.GetName()
		facts[subject] = fmt.Sprint("id ", member.GetId())
		if member.GetDisabled() {
			facts[subject+" disabled"] = ""
		}
		if member.GetRelay() {
			facts[subject+" relay"] = ""
		}
		for key, value := range member.GetLabels() {
			facts[subject+" label "+key] = value
		}
		for partition, membership := range member.GetPartitions() {
			facts[subject+" partition "+partition] = membership
		}
	}
	return facts
}

// differences returns a line for each fact that next adds (+), drops (-) or
// changes (~), and then for each node that it shuts out (!).
func (f Fabric) differences(next *Revision) (lines []string) {
	before, after := factsOf(f.Enabled.config), factsOf(next.config)
	state := func(subject, value string) string {
		if value == "" {
			return subject
		}
		return subject + ": " + value
	}
	for _, subject := range union(slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(after))) {
		was, had := before[subject]
		is, has := after[subject]
		switch {
		case !had:
			lines = append(lines, "+ "+state(subject, is))
		case !has:
			lines = append(lines, "- "+state(subject, was))
		case was != is:
			lines = append(lines, fmt.Sprintf("~ %s: %s -> %s", subject, was, is))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(f.IDs)) {
		if f.Enabled.Admit(name) == nil && next.Admit(name) != nil {
			lines = append(lines, "! shuts out node "+name)
		}
	}
	return lines
}
