package fabricconfig

import (
	"errors"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

var (
	digits     = regexp.MustCompile(`^[0-9]+(\.0)?$`)
	separators = strings.NewReplacer("_", "", "-", "")
)

// keywordFields hold one of a few words, where other strings are the user's own.
var keywordFields = map[protoreflect.FullName]bool{
	"weft.v1.Configuration.join": true, "weft.v1.Member.partitions": true, "weft.v1.LinkSettings.rdma": true,
}

// A slot says what a node of the file is to hold. The zero slot is unknown, and
// protoyaml refuses what is there.
type slot struct {
	// field is the one that the node is, or is an item of.
	field protoreflect.FieldDescriptor
	// message is set if the keys of a mapping here are fields.
	message protoreflect.MessageDescriptor
}

// enter returns the slot of a key's value, and respells a field's name as the proto does.
func (s slot) enter(key *yaml.Node) (slot, error) {
	if s.message == nil {
		return s, nil
	}
	fields := s.message.Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		if !strings.EqualFold(separators.Replace(key.Value), field.JSONName()) {
			continue
		}
		key.Value = string(field.Name())
		if field.IsMap() {
			return slot{field: field}, nil
		}
		return slot{field, field.Message()}, nil
	}
	if digits.MatchString(strings.TrimPrefix(key.Value, "+")) { // protoyaml would take it for a field's number.
		return slot{}, errors.New("a number is no field: check the indentation")
	}
	return slot{}, nil
}

// respell puts a keyword in lower case. It refuses a number such as 1.000 or 1k,
// at which protoyaml would guess.
func (s slot) respell(scalar *yaml.Node) error {
	if s.field == nil {
		return nil
	}
	switch kind := s.field.Kind(); {
	case keywordFields[s.field.FullName()]:
		scalar.Value = strings.ToLower(scalar.Value)
	case kind == protoreflect.BoolKind && scalar.Tag != "!!bool":
		return errors.New("write true or false, with no quotes")
	case kind == protoreflect.BoolKind:
		scalar.Value = strings.ToLower(scalar.Value)
	case (kind == protoreflect.Uint32Kind || kind == protoreflect.Uint64Kind) && !digits.MatchString(scalar.Value):
		return errors.New("write a whole number, in digits only")
	}
	return nil
}

// respelt has protoyaml read a tree that was respelt, in place of the one that it parsed.
type respelt struct {
	root *yaml.Node
	into proto.Message
}

// Unmarshal implements [protoyaml.CustomUnmarshaler], and leaves the reading to it.
func (r respelt) Unmarshal(node *yaml.Node, message proto.Message) (bool, error) {
	if message == r.into {
		*node = *r.root
	}
	return false, nil
}
