package machine

import (
	"archive/tar"
	"context"
	_ "embed"
	"fmt"
	"io"
	"io/fs"
	"os"
)

//go:embed node/merge-extension.sh
var mergeExtension string

// Push sends out/lab-extension to the node, merges it over /usr in place of the last one, and imports its
// container images. Running services keep their old programs until they restart. With no such tree, it does nothing.
func (l *Lab) Push(ctx context.Context) error {
	if !l.Running() {
		return ErrDown
	}
	tree := l.path(extensionDir)
	if _, err := os.Lstat(tree); os.IsNotExist(err) {
		return nil
	}
	archive, writer := io.Pipe()
	defer func() { _ = archive.Close() }()
	go func() { writer.CloseWithError(writeArchive(writer, os.DirFS(tree))) }()

	cmd := l.Command(ctx, mergeExtension)
	cmd.Stdin = archive
	if _, err := run(cmd); err != nil {
		return fmt.Errorf("pushing %s: %w", extensionDir, err)
	}
	return nil
}

func writeArchive(w io.Writer, tree fs.FS) error {
	archive := tar.NewWriter(w)
	if err := archive.AddFS(tree); err != nil {
		return err
	}
	return archive.Close()
}
