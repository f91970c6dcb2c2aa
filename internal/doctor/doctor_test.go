package doctor

import (
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/weftfabric/weft/dataplane/rdma/device"
	"github.com/weftfabric/weft/internal/fabricconfig"
)

func TestSlowAnswerIsNotTakenForSkew(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		trip := rapid.Int64Range(0, int64(2*time.Hour)).Draw(t, "trip")
		read := rapid.Int64Range(0, trip).Draw(t, "read")
		skew := rapid.Int64Range(-int64(noticeableSkew)+1, int64(noticeableSkew)-1).Draw(t, "skew")
		if f := judgeSkew(time.Unix(0, 0), time.Unix(0, trip), time.Unix(0, read+skew)); f.Result != OK {
			t.Fatalf("got %+v", f)
		}
	})
}

func TestLimitsAreJudgedByWhatTheyPrevent(t *testing.T) {
	for _, c := range []struct {
		got  Finding
		want Result
		says string
	}{
		{judgeRoom(1 << 20), Failed, "1.0 MiB"},
		{judgeRoom(32 << 20), Warning, "32 MiB"},
		{judgeRoom(1 << 30), OK, "1.0 GiB"},
		{judgeLockedMemory(64<<10, fabricconfig.RDMARequire), Failed, "64 KiB"},
		{judgeLockedMemory(64<<10, fabricconfig.RDMAPrefer), Warning, "64 KiB"},
		{judgeLockedMemory(8<<20, fabricconfig.RDMARequire), Warning, "8.0 MiB"},
		{judgeLockedMemory(unix.RLIM_INFINITY, fabricconfig.RDMARequire), OK, "any amount"},
	} {
		if c.got.Result != c.want || !strings.Contains(c.got.Summary, c.says) {
			t.Errorf("got %+v, want %s with %q", c.got, c.want, c.says)
		}
	}
}

func TestPortsThatWillNotDoKeepCauseAndRemedy(t *testing.T) {
	_, _, err := device.Choose(nil, device.Options{})
	if f := fromFault("", err); f.Summary != "this host has no RDMA device" || !strings.HasPrefix(f.Remedy, "load its driver") {
		t.Errorf("with no device: %+v", f)
	}
	_, _, err = device.Choose([]device.Device{{Name: "mlx5_0", Ports: []device.Port{{Number: 1, Ethernet: true}}}}, device.Options{})
	if f := fromFault("", err); !strings.Contains(f.Summary, "mlx5_0/1: the port is down: check its cable") || f.Remedy == "" {
		t.Errorf("with a port that is down: %+v", f)
	}
}
