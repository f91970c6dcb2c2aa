package dashboard

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"strings"
	"testing"
)

// sources returns the text of every file, by the path at which it is served.
func sources(t *testing.T) map[string]string {
	t.Helper()
	texts := map[string]string{}
	err := fs.WalkDir(embedded, "static", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := embedded.ReadFile(name)
		texts[strings.TrimPrefix(name, "static")] = string(text)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return texts
}

// With no build step, nothing else notices a broken import or a forgotten file.
func TestIndexLeadsToEveryFileAndNoOther(t *testing.T) {
	reference := regexp.MustCompile(`(?:\bfrom |\bsrc=|\bhref=)"([^"]+\.(?:js|css|svg))"`)
	handler := Handler()
	reached := map[string]bool{"/index.html": true}
	for queue := []string{"/"}; len(queue) > 0; queue = queue[1:] {
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), http.MethodGet, queue[0], nil))
		if response.Code != http.StatusOK {
			t.Errorf("GET %s: status %d", queue[0], response.Code)
		}
		for _, match := range reference.FindAllStringSubmatch(response.Body.String(), -1) {
			if next := path.Join(path.Dir(queue[0]), match[1]); !reached[next] {
				reached[next] = true
				queue = append(queue, next)
			}
		}
	}
	for name := range sources(t) {
		if !reached[name] {
			t.Errorf("nothing refers to %s", name)
		}
	}
}

func TestNoFileParsesMarkupOrNamesAnotherHost(t *testing.T) {
	forbidden := regexp.MustCompile(`innerHTML|outerHTML|insertAdjacentHTML|setHTML|document\.write|DOMParser|createContextualFragment|srcdoc|\beval\(|https?://[^"\s]*`)
	for name, text := range sources(t) {
		for _, found := range forbidden.FindAllString(text, -1) {
			if found != "http://www.w3.org/2000/svg" { // A namespace, never fetched.
				t.Errorf("%s holds %s", name, found)
			}
		}
	}
}
