package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/weftfabric/weft"
)

func segmentExportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export NAME (--size N | --file F)",
		Short: "Publish a segment and hold it until stopped",
		Long: `Publish a segment of zeros, or a copy of a file, print "ready", and hold the
segment until stopped. Puts change the segment and never the file. If an admin
revokes it, unpublish it, say so, and wait to be stopped.

` + allowHelp + "\n\n" + sizeHelp,
		Example: `  weft segment export scratch --size 64M
  weft segment export model --file model.bin --allow 'read:*' --allow rw:node=n2,uid=1000`,
		Args: arguments(1, 1),
	}
	var length size
	cmd.Flags().Var(&length, "size", "the segment's size")
	file := cmd.Flags().String("file", "", "copy `F` in; - is standard input")
	rules := allowFlag(cmd)
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("size") == (*file != "") {
			return usageError(cmd, errors.New("give either --size or --file"))
		}
		return nil
	}
	return withAgent(cmd, func(ctx context.Context, client *weft.Client, args []string) error {
		var segment *weft.Segment
		var err error
		if *file != "" {
			segment, err = createFromFile(client, *file)
		} else {
			segment, err = client.Create(int64(length), nil)
		}
		if err != nil {
			return err
		}
		defer segment.Close()

		ctx, stop := untilSignal(ctx)
		defer stop()
		if err := segment.Publish(ctx, args[0], rules()...); err != nil {
			return err
		}
		fmt.Println("ready")
		select {
		case <-segment.Revoked():
			if err := segment.Unpublish(ctx); err != nil {
				return fmt.Errorf("an admin has revoked the segment, and it ends here: %w", err)
			}
			fmt.Println("revoked by an admin: the segment is unpublished")
			<-ctx.Done() // a supervisor would answer an exit by publishing it again
		case <-ctx.Done():
		}
		return nil
	})
}

// createFromFile returns an unpublished segment, so that no importer sees half
// of the file.
func createFromFile(client *weft.Client, path string) (*weft.Segment, error) {
	in, err := openInput(path)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	source, length := io.Reader(in), in.size
	if length == unknownSize {
		data, err := io.ReadAll(in)
		if err != nil {
			return nil, err
		}
		source, length = bytes.NewReader(data), int64(len(data))
	}
	if length == 0 {
		return nil, fmt.Errorf("%s is empty: a segment needs at least one byte", in.Name())
	}
	segment, err := client.Create(length, nil)
	if err != nil {
		return nil, err
	}
	bar := newProgress("export", length)
	defer bar.end()
	for chunk := range slices.Chunk(segment.Bytes(), chunkBytes) {
		if _, err := io.ReadFull(source, chunk); err != nil {
			segment.Close()
			return nil, fmt.Errorf("reading %s: %w", in.Name(), err)
		}
		bar.add(len(chunk))
	}
	return segment, nil
}
