package resnet

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"unsafe"
)

// weights is a safetensors file: the length of a JSON table, the table, and the numbers.
type weights struct {
	table map[string]struct {
		Type    string `json:"dtype"`
		Offsets [2]int `json:"data_offsets"`
	}
	numbers []byte
	// err is the first tensor that was not as the model needs it.
	err error
}

func readWeights(file []byte) (*weights, error) {
	const lengthBytes = 8
	if len(file) < lengthBytes || binary.LittleEndian.Uint64(file) > uint64(len(file)-lengthBytes) {
		return nil, errors.New("the model is no safetensors file")
	}
	end := lengthBytes + int(binary.LittleEndian.Uint64(file))
	w := &weights{numbers: file[end:]}
	if err := json.Unmarshal(file[lengthBytes:end], &w.table); err != nil {
		return nil, fmt.Errorf("the model's table: %w", err)
	}
	return w, nil
}

// tensor returns the numbers in place, as a copy would double the function's memory. After an error they are zeros.
func (w *weights) tensor(name string, count int) []float32 {
	entry := w.table[name]
	from, to := entry.Offsets[0], entry.Offsets[1]
	if entry.Type == "F32" && 0 <= from && from < to && to <= len(w.numbers) && to-from == 4*count {
		return unsafe.Slice((*float32)(unsafe.Pointer(&w.numbers[from])), count)
	}
	if w.err == nil {
		w.err = fmt.Errorf("the model has no %s of %d 32-bit floats", name, count)
	}
	return make([]float32, count)
}
