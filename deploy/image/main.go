// Command image packs a static weft program into an image archive, with no
// container engine. "docker load" and "ctr images import" read the result.
package main

import (
	"archive/tar"
	"bytes"
	"debug/buildinfo"
	"debug/elf"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

func main() {
	program := flag.String("program", "bin/weft", "the static Linux program to put at /weft; the image takes its architecture")
	tag := flag.String("tag", "", "the image's REPOSITORY:TAG")
	out := flag.String("o", "bin/weft-image.tar", "the archive to write")
	flag.Parse()
	log.SetFlags(0)
	if err := pack(*program, *tag, *out); err != nil {
		log.Fatal("image: ", err)
	}
}

// pack records no time, so the same program gives the same archive.
func pack(program, tag, out string) error {
	ref, err := name.NewTag(tag)
	if err != nil {
		return fmt.Errorf("-tag %q is not a REPOSITORY:TAG: %w", tag, err)
	}
	code, err := os.ReadFile(program)
	if err != nil {
		return err
	}
	arch, err := architecture(code)
	if err != nil {
		return fmt.Errorf("%s: %w: build it with CGO_ENABLED=0 GOOS=linux", program, err)
	}
	layer, err := layerOf(code)
	if err != nil {
		return err
	}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS:           "linux",
		Architecture: arch,
		RootFS:       v1.RootFS{Type: "layers"},
		Config:       v1.Config{Entrypoint: []string{"/weft"}, User: "65532:65532"},
	})
	if err != nil {
		return err
	}
	if image, err = mutate.AppendLayers(image, layer); err != nil {
		return err
	}
	return tarball.WriteToFile(out, ref, image)
}

// architecture returns the GOARCH of a program that can run with no other file.
func architecture(code []byte) (string, error) {
	file, err := elf.NewFile(bytes.NewReader(code))
	if err != nil {
		return "", fmt.Errorf("it is not a Linux program (%w)", err)
	}
	if file.Section(".interp") != nil {
		return "", errors.New("it needs shared libraries, and the image holds none")
	}
	info, err := buildinfo.Read(bytes.NewReader(code))
	if err != nil {
		return "", err
	}
	for _, setting := range info.Settings {
		if setting.Key == "GOARCH" {
			return setting.Value, nil
		}
	}
	return "", errors.New("it does not name its architecture")
}

func layerOf(code []byte) (v1.Layer, error) {
	var files bytes.Buffer
	archive := tar.NewWriter(&files)
	if err := archive.WriteHeader(&tar.Header{Name: "weft", Mode: 0o755, Size: int64(len(code))}); err != nil {
		return nil, err
	}
	if _, err := archive.Write(code); err != nil {
		return nil, err
	}
	if err := archive.Close(); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithCompressedCaching)
}
