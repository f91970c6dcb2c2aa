package weft

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/weftfabric/weft/dataplane/fault"
)

// Element is the type of the values in a message's words or body. They travel
// in little-endian order, and floats in IEEE 754 form.
type Element uint8

// The element types. The zero value is uninterpreted.
const (
	ElementRaw Element = iota
	ElementInt16
	ElementInt32
	ElementFloat32
	ElementFloat64
)

var elementTypes = [...]struct {
	name  string
	bytes int
}{
	ElementRaw: {"raw", 1}, ElementInt16: {"int16", 2}, ElementInt32: {"int32", 4},
	ElementFloat32: {"float32", 4}, ElementFloat64: {"float64", 8},
}

// String returns "raw", or the name of the Go type.
func (e Element) String() string {
	if e > ElementFloat64 {
		return fmt.Sprintf("element(%d)", uint8(e))
	}
	return elementTypes[e].name
}

// Number is the Go types that have an [Element].
type Number interface {
	int16 | int32 | float32 | float64
}

func elementOf[T Number]() Element {
	switch any(T(0)).(type) {
	case int16:
		return ElementInt16
	case int32:
		return ElementInt32
	case float32:
		return ElementFloat32
	default:
		return ElementFloat64
	}
}

// PutBody gives the message a new body that holds the values, and tags it.
func PutBody[T Number](m *Message, values []T) {
	m.Body, _ = binary.Append(nil, binary.LittleEndian, values) // fails for no Number
	m.BodyElement = elementOf[T]()
}

// BodyOf returns a copy of the values in the message's body. It fails with
// [ErrInvalid] unless the body is tagged as holding that type.
func BodyOf[T Number](m *Message) ([]T, error) {
	if err := m.expect("body", m.BodyElement, elementOf[T]()); err != nil {
		return nil, err
	}
	values := make([]T, len(m.Body)/elementTypes[m.BodyElement].bytes)
	_, err := binary.Decode(m.Body, binary.LittleEndian, values)
	return values, err
}

// PutWords gives the message new words that hold the values, and tags them. A
// float64 takes two words, the low half first; any other value takes one.
func PutWords[T Number](m *Message, values ...T) {
	m.Words, m.WordElement = make([]uint32, 0, len(values)), elementOf[T]()
	for _, value := range values {
		switch m.WordElement {
		case ElementFloat64:
			bits := math.Float64bits(float64(value))
			m.Words = append(m.Words, uint32(bits), uint32(bits>>32))
		case ElementFloat32:
			m.Words = append(m.Words, math.Float32bits(float32(value)))
		default:
			m.Words = append(m.Words, uint32(int32(value)))
		}
	}
}

// WordsOf is [BodyOf] for the message's words.
func WordsOf[T Number](m *Message) ([]T, error) {
	if err := m.expect("words", m.WordElement, elementOf[T]()); err != nil {
		return nil, err
	}
	values := make([]T, 0, len(m.Words))
	for i := 0; i < len(m.Words); i++ {
		switch word := m.Words[i]; m.WordElement {
		case ElementFloat64:
			i++
			values = append(values, T(math.Float64frombits(uint64(word)|uint64(m.Words[i])<<32)))
		case ElementFloat32:
			values = append(values, T(math.Float32frombits(word)))
		default:
			values = append(values, T(int32(word)))
		}
	}
	return values, nil
}

// expect checks that a part of the message has the wanted tag, and is well formed.
func (m *Message) expect(part string, tag, want Element) error {
	if tag != want {
		return failure(fault.Invalid, "the tag of the message's %s is %v, not %v: take the type that its sender put", part, tag, want)
	}
	return m.checkElements()
}

// checkElements checks that the words and the body hold whole values.
func (m *Message) checkElements() error {
	switch {
	case m.WordElement > ElementFloat64 || m.BodyElement > ElementFloat64:
		return failure(fault.Invalid, "the message names an element type that there is not: set it with PutWords or PutBody")
	case m.WordElement == ElementFloat64 && len(m.Words)%2 != 0:
		return failure(fault.Invalid, "%d words are no whole number of float64 values: set them with PutWords", len(m.Words))
	case len(m.Body)%elementTypes[m.BodyElement].bytes != 0:
		return failure(fault.Invalid, "a body of %d bytes is no whole number of %v values: set it with PutBody", len(m.Body), m.BodyElement)
	}
	return nil
}
