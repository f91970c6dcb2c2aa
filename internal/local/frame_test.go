package local

import (
	"bytes"
	"testing"
)

func FuzzDecode(f *testing.F) {
	f.Add([]byte(`{"id":1,"op":"publish","name":"a","publication":{"id":2,"allow":["read:*"]}}`), uint32(0))
	f.Add([]byte(`{}`), uint32(1<<31))
	f.Fuzz(func(t *testing.T, text []byte, missing uint32) {
		request, err := decode[Request](bytes.NewReader(text), uint32(len(text))+missing%(1<<31+1))
		if (request == nil) == (err == nil) || err == nil && missing%(1<<31+1) != 0 {
			t.Errorf("a frame that lacks %d bytes gave %v and %v", missing, request, err)
		}
	})
}
