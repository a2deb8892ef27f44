// Package bayes finds the cheapest of many points in few, noisy measurements: a Gaussian process, and expected improvement.
package bayes

import (
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"
)

// blindTries is how many measurements a model needs before it is worth asking.
const blindTries = 5

// Search names each point by its place in the list that New was given.
type Search struct {
	points [][]float64
	random *rand.Rand
	tried  []int
	costs  []float64
}

// New takes points whose coordinates are from 0 to 1.
func New(points [][]float64, seed uint64) *Search {
	return &Search{points: points, random: rand.New(rand.NewPCG(seed, 0))}
}

// Observe records one measurement. A point may have several.
func (s *Search) Observe(point int, cost float64) {
	s.tried, s.costs = append(s.tried, point), append(s.costs, cost)
}

// Next returns the point that is most worth measuring.
func (s *Search) Next() int {
	if len(s.tried) < blindTries {
		return s.random.IntN(len(s.points))
	}
	m := s.fit()
	_, least := s.best(m)
	gains := make([]float64, len(s.points))
	for i, point := range s.points {
		mean, deviation := m.predict(point)
		z := (least - mean) / deviation
		gains[i] = deviation * (z*distuv.UnitNormal.CDF(z) + distuv.UnitNormal.Prob(z))
	}
	return floats.MaxIdx(gains)
}

// Best returns the measured point that the model takes for the cheapest, which need not be the one with the luckiest measurement.
// It comes after an Observe.
func (s *Search) Best() int {
	point, _ := s.best(s.fit())
	return point
}

func (s *Search) best(m *model) (point int, cost float64) {
	means := make([]float64, len(s.tried))
	for i, tried := range m.points {
		means[i], _ = m.predict(tried)
	}
	return s.tried[floats.MinIdx(means)], floats.Min(means)
}

// model is a Gaussian process over costs that are scaled to a mean of 0 and a variance of 1.
type model struct {
	points     [][]float64
	reach      float64
	covariance mat.Cholesky
	weights    mat.VecDense
}

// fit returns the model, of several reaches and levels of noise, under which the measurements are likeliest.
func (s *Search) fit() (best *model) {
	points, costs := make([][]float64, len(s.tried)), mat.NewVecDense(len(s.tried), nil)
	mean, deviation := stat.PopMeanStdDev(s.costs, nil)
	for i, point := range s.tried {
		points[i] = s.points[point]
		costs.SetVec(i, (s.costs[i]-mean)/max(deviation, 1e-9))
	}
	leastSurprise := math.Inf(1)
	for _, reach := range []float64{0.25, 0.5, 1, 2} {
		for _, noise := range []float64{0.001, 0.01, 0.1, 0.3, 1} {
			m := newModel(points, costs, reach, noise)
			if surprise := mat.Dot(costs, &m.weights) + m.covariance.LogDet(); surprise < leastSurprise {
				best, leastSurprise = m, surprise
			}
		}
	}
	return best
}

func newModel(points [][]float64, costs *mat.VecDense, reach, noise float64) *model {
	m, covariance := &model{points: points, reach: reach}, mat.NewSymDense(len(points), nil)
	for i, a := range points {
		for j, b := range points[:i] {
			covariance.SetSym(i, j, m.kernel(a, b))
		}
		covariance.SetSym(i, i, 1+noise)
	}
	// The noise keeps the matrix positive definite and well conditioned, so no step fails, here or in predict.
	m.covariance.Factorize(covariance)
	_ = m.covariance.SolveVecTo(&m.weights, costs)
	return m
}

// kernel is Matérn's, of order 5/2.
func (m *model) kernel(a, b []float64) float64 {
	r := math.Sqrt(5) * floats.Distance(a, b, 2) / m.reach
	return (1 + r + r*r/3) * math.Exp(-r)
}

func (m *model) predict(point []float64) (mean, deviation float64) {
	near := mat.NewVecDense(len(m.points), nil)
	for i, tried := range m.points {
		near.SetVec(i, m.kernel(point, tried))
	}
	var explained mat.VecDense
	_ = m.covariance.SolveVecTo(&explained, near)
	return mat.Dot(near, &m.weights), math.Sqrt(max(1-mat.Dot(near, &explained), 1e-12))
}
