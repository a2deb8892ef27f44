package resnet

import "math"

// features is a square of pixels, row by row, each with its channels side by side.
type features struct {
	side, channels int
	values         []float32
}

func newFeatures(side, channels int) features {
	return features{side, channels, make([]float32, side*side*channels)}
}

// span returns where a pixel's values are. A pixel of the padding has none.
func (f features) span(x, y int) (from, to int) {
	if x < 0 || y < 0 || x >= f.side || y >= f.side {
		return 0, 0
	}
	from = (y*f.side + x) * f.channels
	return from, from + f.channels
}

// unit is 1 in fixed point, which holds numbers up to 2047. The products are made in it because an emulator
// calls a function for each operation on floats, and the start of a pod would be lost in that time.
const unit = 1 << 20

func toFixed(values []float32) []int32 {
	fixed := make([]int32, len(values))
	for i, value := range values {
		fixed[i] = int32(math.RoundToEven(float64(value) * unit))
	}
	return fixed
}

// slide calls visit for each pixel of the result, with the window around it: channel by channel, each row by row.
// The padding is zeros.
func (f features) slide(window, stride, channels int, visit func(patch []int32, pixel []float32)) features {
	out, fixed := newFeatures((f.side+stride-1)/stride, channels), toFixed(f.values)
	area := window * window
	patch := make([]int32, f.channels*area)
	for place := range out.side * out.side {
		x, y := place%out.side, place/out.side
		clear(patch)
		for cell := range area {
			from, to := f.span(x*stride-window/2+cell%window, y*stride-window/2+cell/window)
			for channel, value := range fixed[from:to] {
				patch[channel*area+cell] = value
			}
		}
		from, to := out.span(x, y)
		visit(patch, out.values[from:to])
	}
	return out
}

// multiply sets each of out to the product of a row of the matrix with in. It takes four rows at a time.
func multiply(matrix, in []int32, out []float32) {
	n := len(in)
	for row := 0; row < len(out); row += 4 {
		rows := matrix[row*n:]
		a, b, c, d := rows[:n], rows[n:][:n], rows[2*n:][:n], rows[3*n:][:n]
		var sumA, sumB, sumC, sumD int64
		for i := range in {
			value := int64(in[i])
			sumA, sumB, sumC, sumD = sumA+int64(a[i])*value, sumB+int64(b[i])*value, sumC+int64(c[i])*value, sumD+int64(d[i])*value
		}
		for i, sum := range [...]int64{sumA, sumB, sumC, sumD} {
			out[row+i] = float32(sum) / (unit * unit)
		}
	}
}

// convolve applies a convolution and its batch normalisation.
func (f features) convolve(w *weights, layer string, window, stride, channels int) features {
	const epsilon = 1e-5
	filters := toFixed(w.tensor(layer+".convolution.weight", channels*f.channels*window*window))
	statistic := func(name string) []float32 { return w.tensor(layer+".normalization."+name, channels) }
	mean, variance, gain, bias := statistic("running_mean"), statistic("running_var"), statistic("weight"), statistic("bias")
	scale := make([]float32, channels)
	for i := range scale {
		scale[i] = gain[i] / float32(math.Sqrt(float64(variance[i])+epsilon))
	}
	if w.err != nil {
		return f.slide(1, stride, channels, func([]int32, []float32) {})
	}
	return f.slide(window, stride, channels, func(patch []int32, pixel []float32) {
		multiply(filters, patch, pixel)
		for i := range pixel {
			pixel[i] = (pixel[i]-mean[i])*scale[i] + bias[i]
		}
	})
}

// pool keeps the largest of each 3 by 3 pixels, and halves the side. It follows rectify, so the padding never wins.
func (f features) pool() features {
	const window = 3
	return f.slide(window, 2, f.channels, func(patch []int32, pixel []float32) {
		for i, value := range patch {
			channel := i / (window * window)
			pixel[channel] = max(pixel[channel], float32(value)/unit)
		}
	})
}

func (f features) rectify() features {
	for i, value := range f.values {
		f.values[i] = max(value, 0)
	}
	return f
}

func (f features) add(other features) features {
	for i, value := range other.values {
		f.values[i] += value
	}
	return f
}

func (f features) average() []float32 {
	means := make([]float32, f.channels)
	for i, value := range f.values {
		means[i%f.channels] += value / float32(f.side*f.side)
	}
	return means
}
