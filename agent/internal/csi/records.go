package csi

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

const formatVersion = 1

// record is a published volume. The kubelet does not publish again when a driver
// restarts, so this is all that the next agent knows of the pod.
type record struct {
	Version int `json:"version"`
	target
	Pod            string `json:"pod"`
	Namespace      string `json:"namespace"`
	ServiceAccount string `json:"service_account"`
}

// records is a folder with a file PODUID.VOLUME.json for each record.
type records struct{ dir string }

func (s records) path(t target) string {
	return filepath.Join(s.dir, t.PodUID+"."+t.Volume+".json")
}

// load passes over a damaged file, so that it costs one pod its socket and not all.
func (s records) load(log *slog.Logger) (all []record, err error) {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return nil, fmt.Errorf("make the folder for pods' volumes: %w", err)
	}
	entries, err := os.ReadDir(s.dir)
	if err != nil {
		return nil, fmt.Errorf("read pods' volumes: %w", err)
	}
	for _, entry := range entries {
		path := filepath.Join(s.dir, entry.Name())
		if entry.Name()[0] == '.' {
			_ = os.Remove(path) // a save that was cut short
			continue
		}
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("read pods' volumes: %w", err)
		}
		var r record
		err = json.Unmarshal(data, &r)
		switch {
		case r.Version != 0 && r.Version != formatVersion:
			return nil, fmt.Errorf("%s has format version %d and this agent reads version %d: run the release that wrote it", path, r.Version, formatVersion)
		case err != nil || r.Version == 0 || r.check() != nil || s.path(r.target) != path:
			log.Error("the record of a pod's volume is damaged; delete the pod whose uid starts its name", "file", path)
		default:
			all = append(all, r)
		}
	}
	return all, nil
}

func (s records) save(r record) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return renameio.WriteFile(s.path(r.target), append(data, '\n'), 0o600, renameio.WithTempDir(s.dir))
}

func (s records) remove(t target) error { return unlessMissing(os.Remove(s.path(t))) }

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
