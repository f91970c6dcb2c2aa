package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/weftfabric/weft"
)

func segmentGetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "get [NODE/]NAME [FILE]",
		Short: "Read a segment",
		Long: `Read a segment to standard output, or to FILE, which is replaced only once the
whole range has been read. A name without a node is looked up in the directory.

` + sizeHelp,
		Example: `  weft segment get n1/model model.bin
  weft segment get scratch --offset 4k --length 64 | xxd`,
		Args: arguments(1, 2),
	}
	var offset, length size
	cmd.Flags().Var(&offset, "offset", "where to start")
	cmd.Flags().Var(&length, "length", "how much to read (default: to the end)")
	namespace := namespaceFlag(cmd)
	return withAgent(cmd, func(ctx context.Context, client *weft.Client, args []string) error {
		ctx, stop := untilSignal(ctx)
		defer stop()
		segment, err := client.Import(ctx, args[0], &weft.ImportOptions{Namespace: *namespace})
		if err != nil {
			return err
		}
		defer segment.Close()
		if !cmd.Flags().Changed("length") {
			length = max(0, size(segment.Size())-offset)
		}
		if err := checkRange(args[0], segment, int64(offset), int64(length)); err != nil {
			return err
		}
		path := "-"
		if len(args) == 2 {
			path = args[1]
		}
		return writeOutput(path, func(out *os.File) error {
			return get(ctx, segment, out, int64(offset), int64(length))
		})
	})
}

func get(ctx context.Context, segment *weft.Import, out *os.File, offset, length int64) error {
	if length == 0 {
		return nil
	}
	// Whatever prevents a mapping, Get either works or names the cause.
	mapping, err := segment.Map(ctx)
	mapped := err == nil
	if mapped {
		defer mapping.Close()
	}
	buffer, release := transferBuffer(segment, length)
	defer release()

	barTotal := length
	if isTerminal(out) {
		barTotal = 0 // a bar would be drawn over the data
	}
	bar := newProgress("get", barTotal)
	defer bar.end()
	for end := offset + length; offset < end; {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		chunk := buffer[:min(int64(len(buffer)), end-offset)]
		if mapped && !mapping.Stale() {
			chunk = mapping.Bytes()[offset:][:len(chunk)]
		} else if err := segment.Get(ctx, chunk, offset); err != nil {
			return err
		}
		if _, err := out.Write(chunk); err != nil {
			return err
		}
		offset += int64(len(chunk))
		bar.add(len(chunk))
	}
	return nil
}

func segmentPutCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "put [NODE/]NAME FILE",
		Short: "Write a file into a segment",
		Long: `Write FILE into a segment; - is standard input. A file that does not fit is
refused before anything is written. A pipe's length is not known beforehand: if
it runs past the end, the error says how much was written.

` + sizeHelp,
		Example: `  weft segment put n1/scratch table.bin
  echo hello | weft segment put scratch --offset 4k -`,
		Args: arguments(2, 2),
	}
	var offset size
	cmd.Flags().Var(&offset, "offset", "where to start")
	namespace := namespaceFlag(cmd)
	return withAgent(cmd, func(ctx context.Context, client *weft.Client, args []string) error {
		in, err := openInput(args[1])
		if err != nil {
			return err
		}
		defer in.Close()
		segment, err := client.Import(ctx, args[0], &weft.ImportOptions{Namespace: *namespace})
		if err != nil {
			return err
		}
		defer segment.Close()
		if err := checkRange(args[0], segment, int64(offset), max(0, in.size)); err != nil {
			return fmt.Errorf("%w; nothing was written", err)
		}
		if written, err := put(ctx, args[0], segment, in, int64(offset)); err != nil {
			return fmt.Errorf("%w; %d bytes were written before that", err, written)
		}
		return nil
	})
}

func put(ctx context.Context, name string, segment *weft.Import, in *input, offset int64) (written int64, _ error) {
	// One byte over the room that is left shows a stream to be too long.
	buffer, release := transferBuffer(segment, segment.Size()-offset+1)
	defer release()
	bar := newProgress("put", in.size)
	defer bar.end()
	for {
		n, err := io.ReadFull(in, buffer)
		if errors.Is(err, io.EOF) {
			return written, nil
		}
		last := errors.Is(err, io.ErrUnexpectedEOF)
		if err != nil && !last {
			return written, err
		}
		if err := checkRange(name, segment, offset, written+int64(n)); err != nil {
			return written, err
		}
		if err := segment.Put(ctx, buffer[:n], offset+written); err != nil {
			return written, err
		}
		written += int64(n)
		bar.add(n)
		if last {
			return written, nil
		}
	}
}

// transferBuffer returns room for one chunk of a transfer: memory that the link
// uses in place if that is to be had, and otherwise a slice, at one copy more.
func transferBuffer(segment *weft.Import, length int64) (_ []byte, release func()) {
	n := int(min(length, chunkBytes))
	buffer, err := segment.Alloc(n)
	if err != nil {
		return make([]byte, n), func() {}
	}
	return buffer.Bytes()[:n], func() { buffer.Close() }
}

func checkRange(name string, segment *weft.Import, offset, length int64) error {
	switch total := segment.Size(); {
	case offset > total:
		return fmt.Errorf("offset %d is out of range: %s has %d bytes, so use a lower --offset", offset, name, total)
	case length > total-offset:
		return fmt.Errorf("%d bytes at offset %d are out of range: %s has %d bytes, so at most %d fit there", length, offset, name, total, total-offset)
	}
	return nil
}
