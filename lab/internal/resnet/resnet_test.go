package resnet

import (
	"encoding/binary"
	"encoding/json"
	"image"
	"maps"
	"slices"
	"strings"
	"testing"
)

func fileOf(tensors map[string][]float32) []byte {
	table, numbers := map[string]any{}, []byte{}
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		from := len(numbers)
		numbers, _ = binary.Append(numbers, binary.LittleEndian, tensors[name])
		table[name] = map[string]any{"dtype": "F32", "data_offsets": []int{from, len(numbers)}}
	}
	text, _ := json.Marshal(table)
	text = append(text, strings.Repeat(" ", 8-len(text)%8)...)
	return slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text, numbers)
}

var oneToNine = features{3, 1, []float32{1, 2, 3, 4, 5, 6, 7, 8, 9}}

func TestAConvolutionPadsStridesAndNormalises(t *testing.T) {
	w, err := readWeights(fileOf(map[string][]float32{
		"c.convolution.weight": {
			0, 0, 0, 0, 1, 0, 0, 0, 0, // the pixel itself
			0, 0, 0, 0, 0, 1, 0, 0, 0, // its right neighbour
			0, 1, 0, 0, 0, 0, 0, 0, 0, // the one above
			1, 1, 1, 1, 1, 1, 1, 1, 1, // their sum, which is then normalised
		},
		"c.normalization.running_mean": {0, 0, 0, 2}, "c.normalization.running_var": {1, 1, 1, 4},
		"c.normalization.weight": {1, 1, 1, 6}, "c.normalization.bias": {0, 0, 0, 1},
	}))
	if err != nil {
		t.Fatal(err)
	}
	got, want := oneToNine.convolve(w, "c", 3, 2, 4).values, []float32{1, 2, 0, 31, 3, 0, 0, 43, 7, 8, 4, 67, 9, 0, 6, 79}
	if !slices.EqualFunc(got, want, func(a, b float32) bool { return max(a-b, b-a) < 0.001 }) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestPoolingKeepsTheLargestOfEachWindow(t *testing.T) {
	if got := oneToNine.pool().values; !slices.Equal(got, []float32{5, 6, 8, 9}) {
		t.Errorf("got %v", got)
	}
}

func TestAnotherFileIsRefusedWithWhatItLacks(t *testing.T) {
	for want, model := range map[string][]byte{
		"no safetensors file":         []byte("<html>Not Found</html>"),
		"embedder.convolution.weight": fileOf(map[string][]float32{"resnet.embedder.embedder.convolution.weight": {1}}),
	} {
		if _, err := Scores(model, image.NewGray(image.Rect(0, 0, 8, 8))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
