package telemetry

import weftv1 "github.com/weftfabric/weft/proto/weft/v1"

// Routes holds the values of the label "route".
var Routes = map[weftv1.RouteKind]string{
	weftv1.RouteKind_ROUTE_KIND_UNSPECIFIED: "none",
	weftv1.RouteKind_ROUTE_KIND_TCP:         "tcp",
	weftv1.RouteKind_ROUTE_KIND_RELAY:       "relay",
	weftv1.RouteKind_ROUTE_KIND_RDMA:        "rdma",
}
