package main

import (
	"fmt"
	"go/types"
	"slices"
	"strings"
)

// surface is what a package offers.
type surface struct {
	pkg *types.Package
	// features has a line for each thing that a program can rely on. A change is
	// compatible if it keeps every line.
	features []string
	// leaks are the features that show a type which is not API.
	leaks []string
}

func surfaceOf(pkg *types.Package) *surface {
	s := &surface{pkg: pkg}
	for _, name := range pkg.Scope().Names() {
		if object := pkg.Scope().Lookup(name); object.Exported() {
			s.addObject(object)
		}
	}
	slices.Sort(s.features)
	return s
}

func (s *surface) addObject(object types.Object) {
	switch object := object.(type) {
	case *types.Const:
		s.add(object.Type(), "const %s %s = %s", object.Name(), s.text(object.Type()), object.Val().ExactString())
	case *types.Var:
		s.add(object.Type(), "var %s %s", object.Name(), s.text(object.Type()))
	case *types.Func:
		signature := object.Signature()
		s.add(signature, "func %s%s%s", object.Name(), s.parameters(signature.TypeParams()), s.call(signature))
	case *types.TypeName:
		if named, ok := object.Type().(*types.Named); ok {
			s.addType(named)
		} else {
			target := types.Unalias(object.Type())
			s.add(target, "type %s = %s", object.Name(), s.text(target))
		}
	}
}

func (s *surface) addType(t *types.Named) {
	name := t.Obj().Name()
	head := "type " + name + s.parameters(t.TypeParams())
	switch underlying := t.Underlying().(type) {
	case *types.Struct:
		s.addStruct(head, name, underlying)
	case *types.Interface:
		s.add(underlying, "%s %s", head, s.text(underlying)) // whole, since a new method breaks implementations
		return
	default:
		s.add(underlying, "%s %s", head, s.text(underlying))
	}
	ofValue := types.NewMethodSet(t)
	for method := range types.NewMethodSet(types.NewPointer(t)).Methods() {
		if function := method.Obj(); function.Exported() {
			receiver := name
			if ofValue.Lookup(s.pkg, function.Name()) == nil {
				receiver = "*" + name
			}
			s.add(function.Type(), "method (%s) %s%s", receiver, function.Name(), s.call(function.Type()))
		}
	}
}

func (s *surface) addStruct(head, name string, t *types.Struct) {
	s.add(nil, "%s struct", head)
	var exported []string
	for field := range t.Fields() {
		if field.Exported() {
			exported = append(exported, field.Name())
			kind := "field"
			if field.Embedded() {
				kind = "embedded"
			}
			s.add(field.Type(), "%s %s.%s %s", kind, name, field.Name(), s.text(field.Type()))
		}
	}
	// A struct with no exported field is a handle, which programs neither make nor compare.
	if len(exported) > 0 && types.Comparable(t) {
		s.add(nil, "type %s is comparable", name)
	}
	if len(exported) == t.NumFields() {
		s.add(nil, "type %s has unkeyed literals {%s}", name, strings.Join(exported, ", "))
	}
}

// add adds a feature, which shows that type or none.
func (s *surface) add(shown types.Type, format string, args ...any) {
	feature := fmt.Sprintf(format, args...)
	s.features = append(s.features, feature)
	if s.showsInner(shown) {
		s.leaks = append(s.leaks, feature)
	}
}

// showsInner reports whether t has a type in it that is unexported, or from a
// package below this one.
func (s *surface) showsInner(t types.Type) bool {
	switch t := types.Unalias(t).(type) {
	case *types.Named:
		home := t.Obj().Pkg()
		return home != nil && (!t.Obj().Exported() || strings.HasPrefix(home.Path(), s.pkg.Path()+"/")) ||
			slices.ContainsFunc(slices.Collect(t.TypeArgs().Types()), s.showsInner)
	case *types.Signature:
		return s.showsInner(t.Params()) || s.showsInner(t.Results())
	case *types.Tuple:
		return slices.ContainsFunc(slices.Collect(t.Variables()), func(v *types.Var) bool { return s.showsInner(v.Type()) })
	case *types.Interface:
		return slices.ContainsFunc(slices.Collect(t.Methods()), func(m *types.Func) bool { return s.showsInner(m.Type()) })
	case *types.Map:
		return s.showsInner(t.Key()) || s.showsInner(t.Elem())
	case interface{ Elem() types.Type }:
		return s.showsInner(t.Elem())
	default:
		return false
	}
}

func (s *surface) text(t types.Type) string {
	return types.TypeString(unnamed(t), types.RelativeTo(s.pkg))
}

// call is the text of a function's parameters and results.
func (s *surface) call(signature types.Type) string {
	return strings.TrimPrefix(s.text(signature), "func")
}

func (s *surface) parameters(list *types.TypeParamList) string {
	if list.Len() == 0 {
		return ""
	}
	var texts []string
	for p := range list.TypeParams() {
		texts = append(texts, p.Obj().Name()+" "+s.text(p.Constraint()))
	}
	return "[" + strings.Join(texts, ", ") + "]"
}

// unnamed drops the names of a function's parameters and results, which may change.
func unnamed(t types.Type) types.Type {
	signature, ok := t.(*types.Signature)
	if !ok {
		return t
	}
	strip := func(tuple *types.Tuple) *types.Tuple {
		var stripped []*types.Var
		for v := range tuple.Variables() {
			stripped = append(stripped, types.NewParam(v.Pos(), nil, "", unnamed(v.Type())))
		}
		return types.NewTuple(stripped...)
	}
	return types.NewSignatureType(nil, nil, nil, strip(signature.Params()), strip(signature.Results()), signature.Variadic())
}
