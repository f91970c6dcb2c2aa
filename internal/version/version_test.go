package version

import (
	"os"
	"regexp"
	"testing"
)

func TestEveryFileNamesTheMakefilesVersion(t *testing.T) {
	find := func(file, pattern string) [][]string {
		text, err := os.ReadFile("../../" + file)
		if err != nil {
			t.Fatal(err)
		}
		matches := regexp.MustCompile("(?m)"+pattern).FindAllStringSubmatch(string(text), -1)
		if matches == nil {
			t.Fatalf("nothing in %s matches %s", file, pattern)
		}
		return matches
	}
	want := find("Makefile", `^VERSION +:= (\S+)$`)[0][1]
	const image = `\bweft:(\d[^\s"]*?)(?:-rdma)?[\s"]`
	for file, patterns := range map[string][]string{
		"helm/weft/Chart.yaml":               {`^version: (.*)`, `^appVersion: (.*)`},
		"deploy/Dockerfile":                  {`^ARG VERSION=(.*)`, image},
		"deploy/kubernetes/example-pod.yaml": {image},
		"deploy/kubernetes/weft.yaml":        {image},
	} {
		for _, pattern := range patterns {
			for _, match := range find(file, pattern) {
				if match[1] != want {
					t.Errorf("%s has %q, and the Makefile's VERSION is %s", file, match[0], want)
				}
			}
		}
	}
}
