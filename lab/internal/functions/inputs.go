package functions

import (
	"bytes"
	"encoding/binary"
	"image"
	"image/color"
	"image/jpeg"
	"math/rand/v2"
	"strconv"
)

// ModelFile is the one input that is not generated.
const ModelFile = "model.safetensors"

const (
	photoFile = "photo.jpg"
	textFile  = "text.txt"
	graphFile = "graph.bin"

	textBytes    = 9_700_000
	graphNodes   = 100_000
	edgesPerNode = 10
)

// Generate returns the input files by name. They are the same each time.
func Generate() (map[string][]byte, error) {
	random := rand.New(rand.NewPCG(1, 2))
	photo, err := drawPhoto(random)
	return map[string][]byte{photoFile: photo, textFile: writeText(random), graphFile: growGraph(random)}, err
}

// drawPhoto makes gradients with grain, which compress about as a photo does.
func drawPhoto(random *rand.Rand) ([]byte, error) {
	const width, height = 1280, 960
	photo := image.NewRGBA(image.Rect(0, 0, width, height))
	for y := range height {
		for x := range width {
			grain := random.IntN(32)
			photo.SetRGBA(x, y, color.RGBA{uint8(x/6 + grain), uint8(y/5 + grain), uint8(x*y>>9%224 + grain), 255})
		}
	}
	var file bytes.Buffer
	err := jpeg.Encode(&file, photo, nil)
	return file.Bytes(), err
}

// writeText makes words whose frequencies follow Zipf's law, as a language's do.
func writeText(random *rand.Rand) (text []byte) {
	ranks := rand.NewZipf(random, 1.2, 2, 50_000)
	for len(text) < textBytes {
		rank := ranks.Uint64() + 1
		text = append(strconv.AppendUint(text, rank*rank*7919, 36), ' ')
	}
	return text[:textBytes]
}

// growGraph attaches each new node to older ones, in proportion to the edges that they have.
func growGraph(random *rand.Rand) (file []byte) {
	ends := []uint32{0, 1}
	for node := uint32(2); node < graphNodes; node++ {
		older := len(ends)
		for range edgesPerNode {
			ends = append(ends, node, ends[random.IntN(older)])
		}
	}
	for _, end := range ends {
		file = binary.LittleEndian.AppendUint32(file, end)
	}
	return file
}
