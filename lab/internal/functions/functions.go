// Package functions holds the four serverless functions of the benchmark. Each turns its input files into one line.
package functions

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"image"
	"image/jpeg"
	"slices"

	"golang.org/x/image/draw"

	"fastiov/lab/internal/resnet"
)

// Function is given the contents of its Inputs, in their order.
type Function struct {
	Inputs []string
	Run    func(inputs [][]byte) (string, error)
}

// All has the functions by name.
var All = map[string]Function{
	"thumbnail":   {[]string{photoFile}, thumbnail},
	"compression": {[]string{textFile}, compress},
	"search":      {[]string{graphFile}, search},
	"inference":   {[]string{photoFile, ModelFile}, classify},
}

func digest(output *bytes.Buffer) string {
	return fmt.Sprintf("%d bytes with the CRC %08x", output.Len(), crc32.ChecksumIEEE(output.Bytes()))
}

func thumbnail(inputs [][]byte) (string, error) {
	photo, err := jpeg.Decode(bytes.NewReader(inputs[0]))
	if err != nil {
		return "", err
	}
	small := image.NewRGBA(image.Rect(0, 0, 100, 100))
	draw.BiLinear.Scale(small, small.Rect, photo, photo.Bounds(), draw.Src, nil)
	var output bytes.Buffer
	err = jpeg.Encode(&output, small, nil)
	return digest(&output), err
}

func compress(inputs [][]byte) (string, error) {
	var output bytes.Buffer
	archive := zip.NewWriter(&output)
	member, err := archive.Create(textFile)
	if err == nil {
		_, err = member.Write(inputs[0])
	}
	err = errors.Join(err, archive.Close())
	return digest(&output), err
}

// search goes breadth first from node 0. Its input is the two ends of each edge, as little-endian 32-bit numbers.
func search(inputs [][]byte) (string, error) {
	neighbours := make([][]uint32, graphNodes)
	for edge := range slices.Chunk(inputs[0], 8) {
		if len(edge) != 8 {
			return "", errors.New("the graph ends inside an edge")
		}
		a, b := binary.LittleEndian.Uint32(edge), binary.LittleEndian.Uint32(edge[4:])
		if max(a, b) >= graphNodes {
			return "", fmt.Errorf("the graph names the node %d, and may have %d", max(a, b), graphNodes)
		}
		neighbours[a], neighbours[b] = append(neighbours[a], b), append(neighbours[b], a)
	}
	seen := make([]bool, graphNodes)
	seen[0] = true
	var widths []int
	for level := []uint32{0}; len(level) > 0; {
		widths = append(widths, len(level))
		var next []uint32
		for _, node := range level {
			for _, neighbour := range neighbours[node] {
				if !seen[neighbour] {
					seen[neighbour], next = true, append(next, neighbour)
				}
			}
		}
		level = next
	}
	return fmt.Sprint("levels of ", widths), nil
}

func classify(inputs [][]byte) (string, error) {
	photo, err := jpeg.Decode(bytes.NewReader(inputs[0]))
	if err != nil {
		return "", err
	}
	scores, err := resnet.Scores(inputs[1], photo)
	if err != nil {
		return "", err
	}
	best := slices.Max(scores)
	return fmt.Sprintf("class %d with the score %.2f", slices.Index(scores, best), best), nil
}
