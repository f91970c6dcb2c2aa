package controller_test

import (
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	ct "github.com/weftfabric/weft/controller/controllertest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/pki"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

func TestPagesOfTokensSkipTheExpiredAndOutliveARevocation(t *testing.T) {
	t.Parallel()
	api := weftv1.NewIdentityServiceClient(ct.New(t).Start().Dial(pki.RoleAdmin, "admin"))
	create := func(ttl time.Duration) string {
		return must.Get(api.CreateToken(t.Context(), &weftv1.CreateTokenRequest{Ttl: durationpb.New(ttl)})).GetToken().GetId()
	}
	var ids []string
	for range 5 {
		create(time.Nanosecond)
		ids = append(ids, create(time.Hour))
	}
	slices.Sort(ids)

	request := &weftv1.ListTokensRequest{PageSize: 2}
	for want := range slices.Chunk(ids, 2) {
		page := must.Get(api.ListTokens(t.Context(), request))
		var got []string
		for _, token := range page.GetTokens() {
			got = append(got, token.GetId())
			must.Get(api.RevokeToken(t.Context(), &weftv1.RevokeTokenRequest{Id: token.GetId()}))
		}
		equal(t, got, want)
		request.PageToken = page.GetNextPageToken()
		equal(t, request.GetPageToken() == "", len(want) == 1)
	}
}
