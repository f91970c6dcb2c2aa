// Package volumes finds the pods that still need the CSI driver. Kubelet cannot
// finish deleting such a pod once the driver has gone.
package volumes

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
)

const (
	podsPerPage = 250
	pageTimeout = 30 * time.Second
	pollPeriod  = time.Second
	mostNamed   = 50
)

// InUseError lists the pods that have a volume of Driver, as NAMESPACE/NAME.
type InUseError struct {
	Driver string
	Pods   []string
}

func (e *InUseError) Error() string {
	names := strings.Join(e.Pods[:min(len(e.Pods), mostNamed)], ", ")
	if more := len(e.Pods) - mostNamed; more > 0 {
		names += fmt.Sprintf(" and %d more", more)
	}
	return fmt.Sprintf("these pods have a volume of %s, and could not be deleted without it: %s: delete them or what made them, then uninstall again", e.Driver, names)
}

// AwaitNone returns nil if no pod has a volume of driver, and an [*InUseError]
// otherwise. While all such pods are being deleted, it waits for up to patience.
func AwaitNone(ctx context.Context, config *rest.Config, driver string, patience time.Duration) error {
	scheme := runtime.NewScheme()
	if err := corev1.AddToScheme(scheme); err != nil {
		return err
	}
	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion = "/api", &corev1.SchemeGroupVersion
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	api, err := rest.RESTClientFor(config)
	if err != nil {
		return fmt.Errorf("reach the Kubernetes API: %w", err)
	}
	deadline := time.Now().Add(patience)
	for {
		pods, staying, err := users(ctx, api, driver)
		switch {
		case err != nil:
			return fmt.Errorf("list the pods of all namespaces: %w", err)
		case len(pods) == 0:
			return nil
		case staying || time.Now().After(deadline):
			return &InUseError{Driver: driver, Pods: pods}
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pollPeriod):
		}
	}
}

// users also reports whether any of the pods is not being deleted.
func users(ctx context.Context, api *rest.RESTClient, driver string) (pods []string, staying bool, err error) {
	ours := func(v corev1.Volume) bool { return v.CSI != nil && v.CSI.Driver == driver }
	for next := ""; ; {
		var page corev1.PodList
		err := api.Get().Resource("pods").Param("limit", strconv.Itoa(podsPerPage)).Param("continue", next).Timeout(pageTimeout).Do(ctx).Into(&page)
		if err != nil {
			return nil, false, err
		}
		for i := range page.Items {
			pod := &page.Items[i]
			leaving := pod.DeletionTimestamp != nil
			// Kubelet takes back the volumes of a pod that has run to its end.
			ended := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
			if (leaving || !ended) && slices.ContainsFunc(pod.Spec.Volumes, ours) {
				pods = append(pods, pod.Namespace+"/"+pod.Name)
				staying = staying || !leaving
			}
		}
		if next = page.Continue; next == "" {
			return pods, staying, nil
		}
	}
}
