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

// at returns nil for a pixel of the padding.
func (f features) at(x, y int) []float32 {
	if x < 0 || y < 0 || x >= f.side || y >= f.side {
		return nil
	}
	return f.values[(y*f.side+x)*f.channels:][:f.channels]
}

// slide calls visit for each pixel of the result, with the window around it: channel by channel, each row by row.
// The padding is zeros.
func (f features) slide(window, stride, channels int, visit func(patch, pixel []float32)) features {
	out := newFeatures((f.side+stride-1)/stride, channels)
	area := window * window
	patch := make([]float32, f.channels*area)
	for place := range out.side * out.side {
		x, y := place%out.side, place/out.side
		clear(patch)
		for cell := range area {
			for channel, value := range f.at(x*stride-window/2+cell%window, y*stride-window/2+cell/window) {
				patch[channel*area+cell] = value
			}
		}
		visit(patch, out.at(x, y))
	}
	return out
}

// multiply sets each of out to the product of a row of the matrix with in. It takes four rows at a time.
func multiply(matrix, in, out []float32) {
	n := len(in)
	for row := 0; row < len(out); row += 4 {
		rows := matrix[row*n:]
		a, b, c, d := rows[:n], rows[n:][:n], rows[2*n:][:n], rows[3*n:][:n]
		var sumA, sumB, sumC, sumD float32
		for i, value := range in {
			sumA, sumB, sumC, sumD = sumA+a[i]*value, sumB+b[i]*value, sumC+c[i]*value, sumD+d[i]*value
		}
		out[row], out[row+1], out[row+2], out[row+3] = sumA, sumB, sumC, sumD
	}
}

// convolve applies a convolution and its batch normalisation.
func (f features) convolve(w *weights, layer string, window, stride, channels int) features {
	const epsilon = 1e-5
	filters := w.tensor(layer+".convolution.weight", channels*f.channels*window*window)
	statistic := func(name string) []float32 { return w.tensor(layer+".normalization."+name, channels) }
	mean, variance, gain, bias := statistic("running_mean"), statistic("running_var"), statistic("weight"), statistic("bias")
	scale := make([]float32, channels)
	for i := range scale {
		scale[i] = gain[i] / float32(math.Sqrt(float64(variance[i])+epsilon))
	}
	if w.err != nil {
		return f.slide(1, stride, channels, func(_, _ []float32) {})
	}
	return f.slide(window, stride, channels, func(patch, pixel []float32) {
		multiply(filters, patch, pixel)
		for i := range pixel {
			pixel[i] = (pixel[i]-mean[i])*scale[i] + bias[i]
		}
	})
}

// pool keeps the largest of each 3 by 3 pixels, and halves the side. It follows rectify, so the padding never wins.
func (f features) pool() features {
	const window = 3
	return f.slide(window, 2, f.channels, func(patch, pixel []float32) {
		for i, value := range patch {
			channel := i / (window * window)
			pixel[channel] = max(pixel[channel], value)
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
