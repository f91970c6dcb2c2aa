package state

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"google.golang.org/protobuf/encoding/protojson"

	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

const configName = "config.json"

// LoadConfig returns what StoreConfig last stored, or nil.
func (f *Folder) LoadConfig() (*weftv1.NodeConfig, error) {
	path := filepath.Join(f.dir, configName)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	config := &weftv1.NodeConfig{}
	if err := (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(data, config); err != nil {
		return nil, fmt.Errorf("%s is damaged (%w): remove it, and a controller will send it again", path, err)
	}
	return config, nil
}

// StoreConfig returns once config would survive a power cut.
func (f *Folder) StoreConfig(config *weftv1.NodeConfig) error {
	data, err := protojson.Marshal(config)
	if err != nil {
		return err
	}
	return f.replace(configName, data)
}

// CheckWritable fails if the folder takes no new file.
func (f *Folder) CheckWritable() error {
	probe, err := renameio.NewPendingFile(filepath.Join(f.dir, configName), renameio.WithTempDir(f.dir))
	if err != nil {
		return f.unwritable(err)
	}
	_, err = probe.WriteString("\n")
	return f.unwritable(errors.Join(err, probe.Cleanup()))
}
