package volumes_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/weftfabric/weft/internal/volumes"
)

const driver = "csi.weftfabric.io"

func pod(name, driver string, phase corev1.PodPhase) corev1.Pod {
	p := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}, Status: corev1.PodStatus{Phase: phase}}
	p.Spec.Volumes = []corev1.Volume{{}, {VolumeSource: corev1.VolumeSource{CSI: &corev1.CSIVolumeSource{Driver: driver}}}}
	return p
}

func deleted(p corev1.Pod) corev1.Pod {
	p.DeletionTimestamp = &metav1.Time{Time: time.Now()}
	return p
}

// cluster serves one pod a page. Each listing sees the next state, up to the last.
func cluster(t *testing.T, states ...[]corev1.Pod) *rest.Config {
	var listings atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/api/v1/pods" || len(states) == 0 {
			http.Error(w, "no", http.StatusForbidden)
			return
		}
		pods := states[min(int(listings.Load()), len(states)-1)]
		at, _ := strconv.Atoi(r.FormValue("continue"))
		page := corev1.PodList{Items: pods[at:min(at+1, len(pods))]}
		if at+1 < len(pods) {
			page.Continue = strconv.Itoa(at + 1)
		} else {
			listings.Add(1)
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(page)
	}))
	t.Cleanup(server.Close)
	return &rest.Config{Host: server.URL}
}

func TestAwaitNone(t *testing.T) {
	t.Parallel()
	running, done := pod("a", driver, corev1.PodRunning), pod("b", driver, corev1.PodSucceeded)
	other := pod("c", "other.example.com", corev1.PodRunning)
	for name, c := range map[string]struct {
		states   [][]corev1.Pod
		patience time.Duration
		want     []string
	}{
		"ended pods and other drivers": {[][]corev1.Pod{{done, other}}, time.Hour, nil},
		"a running pod, at once":       {[][]corev1.Pod{{other, deleted(done), running}, {}}, time.Hour, []string{"shop/b", "shop/a"}},
		"a pod that leaves in time":    {[][]corev1.Pod{{deleted(running)}, {}}, time.Hour, nil},
		"a pod that does not":          {[][]corev1.Pod{{deleted(running)}}, 0, []string{"shop/a"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var inUse *volumes.InUseError
			err := volumes.AwaitNone(t.Context(), cluster(t, c.states...), driver, c.patience)
			if c.want == nil && err != nil || c.want != nil && (!errors.As(err, &inUse) || !slices.Equal(inUse.Pods, c.want)) {
				t.Errorf("got %v, want the pods %v", err, c.want)
			}
		})
	}
}

func TestARefusedListIsNotAnEmptyOne(t *testing.T) {
	t.Parallel()
	if err := volumes.AwaitNone(t.Context(), cluster(t), driver, 0); err == nil || !strings.Contains(err.Error(), "list the pods") {
		t.Errorf("got %v", err)
	}
}

func TestALongListIsCut(t *testing.T) {
	t.Parallel()
	err := &volumes.InUseError{Driver: driver}
	for i := range 53 {
		err.Pods = append(err.Pods, fmt.Sprint("shop/", i))
	}
	if !strings.Contains(err.Error(), "shop/49 and 3 more") {
		t.Error(err)
	}
}
