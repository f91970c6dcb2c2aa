package weft

// keyed is the type of a blank field that makes literals of a struct name their
// fields, so that it can gain comparable ones without breaking a program.
type keyed struct{}

// extensible is keyed that also forbids ==, so a struct can gain any field.
type extensible [0]func()

func orZero[T any](options *T) (value T) {
	if options != nil {
		value = *options
	}
	return value
}
