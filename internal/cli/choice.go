package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// choice is a flag that takes one of a few words.
type choice struct {
	words []string
	take  func(word string)
	text  string
}

func (c *choice) Type() string { return "WORD" }

func (c *choice) String() string { return c.text }

func (c *choice) Set(text string) error {
	if !slices.Contains(c.words, text) {
		return fmt.Errorf("use %s", alternatives(c.words))
	}
	c.text = text
	c.take(text)
	return nil
}

// choices is a choice that may be repeated, or hold several with commas between.
type choices struct{ choice }

func (c *choices) Type() string { return "WORDS" }

func (c *choices) Set(text string) error {
	for word := range strings.SplitSeq(text, ",") {
		if err := c.choice.Set(word); err != nil {
			return err
		}
	}
	return nil
}

func alternatives(words []string) string {
	last := len(words) - 1
	return strings.Join(words[:last], ", ") + " or " + words[last]
}

func choiceFlag(cmd *cobra.Command, name, usage, preset string, words ...string) *string {
	cmd.Flags().Var(&choice{words: words, text: preset, take: func(word string) { preset = word }}, name, usage+" "+alternatives(words))
	return &preset
}

// enum is one of the API's enums, whose zero means "unspecified".
type enum interface {
	~int32
	protoreflect.Enum
	fmt.Stringer
}

// enumWord turns NODE_STATE_UP into "up", and zero into "".
func enumWord[E enum](value E) string {
	if value == 0 {
		return ""
	}
	return word(value, strings.TrimSuffix(E(0).String(), "UNSPECIFIED"))
}

// enumChoice returns a choice among the values of E.
func enumChoice[E enum](take func(E)) choice {
	var c choice
	byWord := map[string]E{}
	values := E(0).Descriptor().Values()
	for i := 1; i < values.Len(); i++ {
		value := E(values.Get(i).Number())
		c.words, byWord[enumWord(value)] = append(c.words, enumWord(value)), value
	}
	c.take = func(word string) { take(byWord[word]) }
	return c
}

// stateFlag adds --state, which sets a request's filter.
func stateFlag[E enum](cmd *cobra.Command, state *E) {
	c := enumChoice(func(value E) { *state = value })
	cmd.Flags().Var(&c, "state", "list only those that are "+alternatives(c.words))
}
