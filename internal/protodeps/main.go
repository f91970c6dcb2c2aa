// Protodeps prints the declarations of buf/validate/validate.proto, from the
// descriptor in the Go module that the build links. So generating code needs no
// schema registry, and the schema cannot disagree with the validator.
package main

import (
	"fmt"
	"strings"

	"buf.build/gen/go/bufbuild/protovalidate/protocolbuffers/go/buf/validate"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
)

func main() {
	file := validate.File_buf_validate_validate_proto
	fmt.Printf("syntax = %q;\npackage %s;\n", file.Syntax(), file.Package())
	for i := range file.Imports().Len() {
		fmt.Printf("import %q;\n", file.Imports().Get(i).Path())
	}
	fmt.Printf("option go_package = %q;\n", protodesc.ToFileDescriptorProto(file).GetOptions().GetGoPackage())
	for i := range file.Extensions().Len() {
		extension := file.Extensions().Get(i)
		fmt.Printf("extend .%s {\n", extension.ContainingMessage().FullName())
		printField(extension)
		fmt.Println("}")
	}
	printTypes(file.Messages(), file.Enums())
}

func printTypes(messages protoreflect.MessageDescriptors, enums protoreflect.EnumDescriptors) {
	for i := range enums.Len() {
		fmt.Printf("enum %s {\n", enums.Get(i).Name())
		values := enums.Get(i).Values()
		for j := range values.Len() {
			fmt.Printf("%s = %d;\n", values.Get(j).Name(), values.Get(j).Number())
		}
		fmt.Println("}")
	}
	for i := range messages.Len() {
		message := messages.Get(i)
		fmt.Printf("message %s {\n", message.Name())
		for j := range message.Fields().Len() {
			if field := message.Fields().Get(j); field.ContainingOneof() == nil {
				printField(field)
			}
		}
		for j := range message.Oneofs().Len() {
			oneof := message.Oneofs().Get(j)
			fmt.Printf("oneof %s {\n", oneof.Name())
			for k := range oneof.Fields().Len() {
				printField(oneof.Fields().Get(k))
			}
			fmt.Println("}")
		}
		printTypes(message.Messages(), message.Enums())
		fmt.Println("}")
	}
}

func printField(field protoreflect.FieldDescriptor) {
	label, kind := field.Cardinality().String(), field.Kind().String()
	if field.ContainingOneof() != nil {
		label = ""
	}
	switch {
	case field.Message() != nil:
		kind = "." + string(field.Message().FullName())
	case field.Enum() != nil:
		kind = "." + string(field.Enum().FullName())
	}
	fmt.Println(strings.TrimSpace(fmt.Sprintf("%s %s %s = %d;", label, kind, field.Name(), field.Number())))
}
