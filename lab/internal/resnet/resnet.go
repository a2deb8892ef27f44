// Package resnet runs ResNet-50 v1.5 on one thread, from the weights of microsoft/resnet-50.
// It is a workload to be timed: a framework would have the benchmark measure the loading of its libraries.
package resnet

import (
	"fmt"
	"image"

	"golang.org/x/image/draw"
)

const (
	side    = 224
	classes = 1000
	// The model was evaluated on this part of a photo's shorter side.
	cropShare = 0.875
)

// Scores returns the logit of each ImageNet class. The model is the content of model.safetensors.
func Scores(model []byte, photo image.Image) ([]float32, error) {
	w, err := readWeights(model)
	if err != nil {
		return nil, err
	}
	f := prepare(photo).convolve(w, "resnet.embedder.embedder", 7, 2, 64).rectify().pool()
	for stage, blocks := range []int{3, 4, 6, 3} {
		for block := range blocks {
			stride := 1
			if stage > 0 && block == 0 {
				stride = 2
			}
			f = bottleneck(f, w, fmt.Sprintf("resnet.encoder.stages.%d.layers.%d", stage, block), stride, 256<<stage)
		}
	}
	scores := make([]float32, classes)
	multiply(toFixed(w.tensor("classifier.1.weight", classes*f.channels)), toFixed(f.average()), scores)
	for i, bias := range w.tensor("classifier.1.bias", classes) {
		scores[i] += bias
	}
	return scores, w.err
}

func bottleneck(in features, w *weights, block string, stride, channels int) features {
	out := in.convolve(w, block+".layer.0", 1, 1, channels/4).rectify().
		convolve(w, block+".layer.1", 3, stride, channels/4).rectify().
		convolve(w, block+".layer.2", 1, 1, channels)
	if in.channels != channels {
		in = in.convolve(w, block+".shortcut", 1, stride, channels)
	}
	return out.add(in).rectify()
}

// prepare scales the middle of a photo to the model's size, and its colours to ImageNet's statistics.
func prepare(photo image.Image) features {
	mean, deviation := [3]float32{0.485, 0.456, 0.406}, [3]float32{0.229, 0.224, 0.225}
	bounds := photo.Bounds()
	crop := int(cropShare * float64(min(bounds.Dx(), bounds.Dy())))
	corner := bounds.Min.Add(image.Pt((bounds.Dx()-crop)/2, (bounds.Dy()-crop)/2))
	scaled := image.NewRGBA(image.Rect(0, 0, side, side))
	draw.CatmullRom.Scale(scaled, scaled.Rect, photo, image.Rect(0, 0, crop, crop).Add(corner), draw.Src, nil)
	f := newFeatures(side, 3)
	for i := range f.values {
		pixel, colour := i/3, i%3
		f.values[i] = (float32(scaled.Pix[4*pixel+colour])/255 - mean[colour]) / deviation[colour]
	}
	return f
}
