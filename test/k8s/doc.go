// Package k8s tests the Helm chart on real pods. Its tests have the build tag k8s,
// and need the cluster and the images that test/lab/test-k8s prepares.
package k8s
