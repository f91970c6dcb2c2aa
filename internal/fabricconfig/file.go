package fabricconfig

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"buf.build/go/protoyaml"
	"go.yaml.in/yaml/v3"

	"github.com/weftfabric/weft/internal/textfile"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

const (
	maxFileBytes = 4 << 20
	// maxDepth is deeper than any field lies.
	maxDepth = 8
)

// position reads the start of one of protoyaml's errors.
var position = regexp.MustCompile(`^:(\d+):(\d+) (.*)`)

// File is a configuration as it was written.
type File struct {
	Config *weftv1.Configuration
	name   string
	// fields are the keys and list items, in order.
	fields []field
}

type field struct {
	path         []string
	line, column int
}

// Read reads and checks a file of YAML or JSON. Each line of its error is one
// mistake, as "name:line: field: cause".
func Read(name string, from io.Reader) (*File, error) {
	data, err := io.ReadAll(io.LimitReader(textfile.NewReader(from), maxFileBytes+1))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("%s is over the limit of %d MiB: check that it is the right file", name, maxFileBytes>>20)
	}
	text := forYAML(string(data))
	f := &File{Config: &weftv1.Configuration{}, name: name}
	root, err := f.outline(text)
	if err != nil {
		return nil, f.withSlip(err, text)
	}
	if err := (protoyaml.UnmarshalOptions{CustomUnmarshaler: respelt{root, f.Config}}).Unmarshal([]byte(text), f.Config); err != nil {
		return nil, f.withSlip(f.nameFields(err), text)
	}
	if err := Check(f.Config); err != nil {
		return nil, f.Locate(err)
	}
	return f, nil
}

// outline notes where each field is, and returns the respelt tree. It refuses what protoyaml
// would pass over: an empty file, a second document, a repeated key and a key with no value.
func (f *File) outline(text string) (root *yaml.Node, err error) {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for documents := 0; ; documents++ {
		var document yaml.Node
		err := decoder.Decode(&document)
		switch {
		case err != nil && !errors.Is(err, io.EOF):
			return nil, fmt.Errorf("%s is neither YAML nor JSON: %w", f.name, err)
		case err != nil && root == nil:
			return nil, fmt.Errorf("%s is empty: to apply the built-in configuration, write \"join: open\"", f.name)
		case err != nil:
			return root, f.walk(root, nil, slot{message: f.Config.ProtoReflect().Descriptor()})
		case document.Content[0].Tag == "!!null":
		case documents > 0:
			return nil, fmt.Errorf("%s:%d: a second document begins: merge it into the first", f.name, document.Line)
		case document.Content[0].Kind != yaml.MappingNode:
			return nil, f.errorAt(document.Content[0].Line, nil, `this is no configuration: start with a field, such as "members:"`)
		default:
			root = document.Content[0]
		}
	}
}

func (f *File) walk(node *yaml.Node, path []string, at slot) error {
	switch {
	case len(path) > maxDepth:
		return f.errorAt(node.Line, path, "nested too deeply: check the indentation")
	case node.Tag == "!!null":
		return f.errorAt(node.Line, path, "it has no value: give one, or delete it")
	case node.Kind == yaml.AliasNode:
		return f.errorAt(node.Line, path, "aliases are not supported: write the value out")
	case node.Kind == yaml.ScalarNode:
		if err := at.respell(node); err != nil {
			return f.errorAt(node.Line, path, err.Error())
		}
	}
	lines := map[string]int{}
	for i, child := range node.Content {
		key, start, inner := strconv.Itoa(i), child, at
		if node.Kind == yaml.MappingNode {
			if i%2 == 0 {
				continue
			}
			start = node.Content[i-1]
			var err error
			if inner, err = at.enter(start); err != nil {
				return f.errorAt(start.Line, path, err.Error())
			}
			key = start.Value
		}
		within := append(slices.Clip(path), key)
		if first, repeated := lines[key]; repeated {
			return f.errorAt(start.Line, within, fmt.Sprintf("it is on line %d too: delete one", first))
		}
		lines[key] = start.Line
		f.fields = append(f.fields, field{path: within, line: start.Line, column: start.Column})
		if err := f.walk(child, within, inner); err != nil {
			return err
		}
	}
	return nil
}

func (f *File) errorAt(line int, path []string, message string) error {
	return fmt.Errorf("%s:%d: %s", f.name, line, describe(path, message))
}

// nameFields turns protoyaml's errors, which give a position and quote the file,
// into lines that name the field.
func (f *File) nameFields(err error) error {
	all := []error{err}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		all = joined.Unwrap()
	}
	var named []error
	for _, err := range all[:min(len(all), maxProblems)] {
		match := position.FindStringSubmatch(err.Error())
		if match == nil {
			named = append(named, fmt.Errorf("%s: %w", f.name, err))
			continue
		}
		line, _ := strconv.Atoi(match[1])
		column, _ := strconv.Atoi(match[2])
		var path []string
		for _, field := range f.fields {
			if field.line < line || field.line == line && field.column <= column {
				path = field.path
			}
		}
		named = append(named, f.errorAt(line, path, fmt.Sprintf("%.300s", match[3])))
	}
	return errors.Join(named...)
}

// Locate adds the file's name and lines to [Problems], and returns any other error
// as it is.
func (f *File) Locate(err error) error {
	problems, ok := errors.AsType[Problems](err)
	if !ok {
		return err
	}
	var located []error
	for _, problem := range problems {
		line, path := 1, problem.GetPath()
		for _, field := range f.fields {
			if len(field.path) <= len(path) && slices.Equal(field.path, path[:len(field.path)]) {
				line = field.line
			}
		}
		located = append(located, f.errorAt(line, path, problem.GetMessage()))
	}
	return errors.Join(located...)
}

// Format returns a configuration as YAML that Read accepts.
func Format(config *weftv1.Configuration) ([]byte, error) {
	return protoyaml.MarshalOptions{Indent: 2, UseProtoNames: true}.Marshal(config)
}
