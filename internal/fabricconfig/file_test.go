package fabricconfig

import (
	"bytes"
	"maps"
	"os"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/proto"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func read(text string) (*File, error) { return Read("f.yaml", strings.NewReader(text)) }

func sample() string { return string(must(os.ReadFile("../../examples/fabric.yaml"))) }

func TestHowAFileIsSavedChangesNothing(t *testing.T) {
	t.Parallel()
	want := must(read(sample())).Config
	if len(want.GetMembers()) != 4 || !want.GetMembers()[3].GetRelay() {
		t.Fatalf("the sample reads as %v", want)
	}
	for name, text := range map[string]string{
		"BOM":         "\ufeff" + sample(),
		"CRLF":        strings.ReplaceAll(sample(), "\n", "\r\n"),
		"CR":          strings.ReplaceAll(sample(), "\n", "\r"),
		"blank lines": "\n" + strings.ReplaceAll(sample(), "\n", "\n\n"),
		"capitals":    strings.ReplaceAll(sample(), "true", "TRUE"),
		"keywords":    strings.NewReplacer("listed", "Listed", "full", "FULL").Replace(sample()),
		"keys":        strings.NewReplacer("join", "Join", "name:", "NAME:", "require_encryption: true", "requireEncryption: True").Replace(sample()),
		"dashes":      strings.ReplaceAll(sample(), "require_", "require-"),
		"tabs":        strings.NewReplacer("\n", "\t\n", ": ", ":\t").Replace(sample()),
		"markers":     "---\n" + sample() + "---\n",
		"UTF-16":      must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample())),
		"printed":     string(must(Format(want))),
	} {
		if got, err := read(text); err != nil || !proto.Equal(got.Config, want) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestUsersOwnTextIsKept(t *testing.T) {
	t.Parallel()
	for _, text := range []string{
		`{"members": [{"Name": "N1", "labels": {"weft\/Role": "A\\/\ud83d\ude00", "Name": "TRUE", "1": "1.10"}, "id": 7.0}]}`,
		"members:\n- name: N1\n  id: 7\n  Labels: {weft/Role: A\\/\U0001F600, Name: TRUE, 1: 1.10}",
	} {
		member := must(read(text)).Config.GetMembers()[0]
		want := map[string]string{"weft/Role": "A\\/\U0001F600", "Name": "TRUE", "1": "1.10"}
		if member.GetName() != "N1" || member.GetId() != 7 || !maps.Equal(member.GetLabels(), want) {
			t.Errorf("%s reads as %v", text, member)
		}
	}
}

var mistakes = map[string]string{
	"links:\n  require_encryption: true\n  requireEncryption: false": "f.yaml:3: links.require_encryption: it is on line 2 too",
	"join: listed\n3: open":                                       "f.yaml:2: a number is no field",
	"members:\n- {name: a, id: 1.000}":                            "f.yaml:2: members[0].id: write a whole number",
	"members:\n- {name: a, id: 1k}":                               "f.yaml:2: members[0].id: write a whole number",
	"members:\n- {name: a, relay: yes}":                           "f.yaml:2: members[0].relay: write true or false",
	"Members:\n- Name: a\n- Name: a":                              "f.yaml:3: members[1].name: node a is listed twice",
	"members:\n\t- name: a":                                       "f.yaml:2: this line is indented with a tab",
	"join:\u00a0open\nremoved: []":                                "f.yaml:1: this line has a no-break space",
	"members:\n\u00a0\u00a0- name: a":                             "f.yaml:2: this line has a no-break space",
	"```yaml\njoin: open\n```":                                    "f.yaml:1: this is a Markdown fence",
	"{\n  // mine\n  \"join\": \"open\"\n}":                       "f.yaml:2: this is no comment",
	"join: open\n# caf\xe9":                                       "f.yaml:2: the text is not UTF-8",
	"j\x00o\x00i\x00n\x00":                                        "f.yaml:1: the text is not UTF-8",
	"- name: a":                                                   "f.yaml:1: this is no configuration",
	"---\n---\njoin: open":                                        "f.yaml:2: a second document",
	"a: &a [x, x]\nb: &b [*a, *a]\nc: [*b, *b]":                   "f.yaml:2: b[0]: aliases",
	"links:\n  rdma: on":                                          `f.yaml:2: links.rdma: "on" is not a policy`,
	"links:\n  require_encryption: true\n  rdma: prefer":          "f.yaml:3: links.rdma: RDMA links are not encrypted",
	"join:\nremoved: [a]":                                         "f.yaml:1: join: it has no value",
	"":                                                            "f.yaml is empty",
	"# nothing\n---\n":                                            "f.yaml is empty",
	"join: open\n---\njoin: x":                                    "f.yaml:2: a second document",
	"join: [":                                                     "neither YAML nor JSON",
	"\njoin: closed":                                              `f.yaml:2: join: "closed" is not a policy`,
	"join: open\rjoin: listed":                                    "f.yaml:2: join: it is on line 1 too",
	"join: open\r\rmember: []":                                    `f.yaml:3: member: unknown field "member"`,
	"members:\n- id: 3":                                           "f.yaml:2: members[0].name: the node name is empty",
	"members:\n- &a {}\n- *a":                                     "f.yaml:3: members[1]: aliases",
	"members:\n- name: a/b":                                       `f.yaml:2: members[0].name: "a/b" is not a valid node name`,
	"members: [[[[[[[[[[]]]]]]]]]]":                               "nested too deeply",
	"members:\n- name: a\n  relay: perhaps":                       "f.yaml:3: members[0].relay: ",
	"members:\n- name: a\n  id: -1":                               "f.yaml:3: members[0].id: ",
	"members:\n- name: a\n  id: 4294967295":                       "f.yaml:3: members[0].id: 4294967295 is too high",
	"members:\n- name: a\n- name: b\n- name: a":                   "f.yaml:4: members[2].name: node a is listed twice",
	"members:\n- {name: a, id: 7}\n- {name: b, id: 7}":            `f.yaml:3: members[1].id: node "a" has id 7 too`,
	"members:\n- name: a\n  partitions:\n    blue: full":          `f.yaml:4: members[0].partitions.blue: there is no partition "blue"`,
	"members:\n- name: a\n  partitions: {default: half}":          `f.yaml:3: members[0].partitions.default: "half" is not a membership`,
	"members:\n- name: a\n  labels:\n    x/y: \"\\e[2J\"":         `f.yaml:4: members[0].labels["x/y"]: the label has`,
	"members:\n- name: a\nremoved:\n- b\n- a":                     `f.yaml:5: removed[1]: node "a" is also under members`,
	"{\n\t\"members\": [\n\t\t{\"name\": \"a\", \"rely\": 1}]\n}": `f.yaml:3: members[0].rely: unknown field`,
}

func TestAMistakeIsNamedByLineAndField(t *testing.T) {
	t.Parallel()
	for text, want := range mistakes {
		if _, err := read(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestLimitsOnSize(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		strings.Repeat("\n", maxFileBytes+1):                       "over the limit of 4 MiB",
		"members:\n" + strings.Repeat("- name: a\n", maxMembers+1): "f.yaml:1: members: there are 10001",
		"cookie: " + strings.Repeat("a", maxEncodedBytes):          "over the limit of 384 KiB",
	} {
		if _, err := read(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %.200v, want %s", err, want)
		}
	}
}

// FuzzRead checks that whatever is accepted is printed in a form that means the same.
func FuzzRead(f *testing.F) {
	f.Add([]byte(sample()))
	f.Add([]byte(`members: [{name: "007", labels: {"null": "~", "true": "1e3", "<<": ""}}]`))
	for text := range mistakes {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := Read("f.yaml", bytes.NewReader(data))
		if err != nil {
			if !strings.HasPrefix(err.Error(), "f.yaml") {
				t.Fatalf("the error does not name the file: %v", err)
			}
			return
		}
		plan, err := Fabric{Enabled: Initial}.Plan(apply(file.Config))
		if err != nil {
			return
		}
		printed := must(Format(plan.Next.Config()))
		if again, err := read(string(printed)); err != nil || !proto.Equal(again.Config, plan.Next.Config()) {
			t.Fatalf("%q reads back as %v, %v", printed, again, err)
		}
	})
}
