package bayes

import (
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/floats"
)

func grid(steps int) (points [][]float64) {
	for i := range steps * steps * steps {
		point := []float64{float64(i % steps), float64(i / steps % steps), float64(i / steps / steps)}
		floats.Scale(1/float64(steps-1), point)
		points = append(points, point)
	}
	return points
}

func TestTheSearchComesFarCloserToANoisyMinimumThanChanceDoes(t *testing.T) {
	const tries = 25
	points := grid(8)
	var bySearch, byChance float64
	for seed := range uint64(12) {
		random := rand.New(rand.NewPCG(seed, 1))
		bottom := points[random.IntN(len(points))]
		cost := func(point int) float64 { return math.Pow(floats.Distance(points[point], bottom, 2), 2) }
		search, luckiest := New(points, seed), math.Inf(1)
		for range tries {
			point := search.Next()
			search.Observe(point, cost(point)+0.01*random.NormFloat64())
			luckiest = min(luckiest, cost(random.IntN(len(points))))
		}
		bySearch, byChance = bySearch+cost(search.Best()), byChance+luckiest
	}
	if bySearch > byChance/3 {
		t.Errorf("the search is off by %.3f in all, and chance by %.3f", bySearch, byChance)
	}
}

func TestOneLuckyMeasurementDoesNotMakeAPointTheBest(t *testing.T) {
	search := New([][]float64{{0}, {1}}, 1)
	for _, costs := range [][2]float64{{5, 1}, {5, 9}, {5, 9}, {5, 9}} {
		search.Observe(0, costs[0])
		search.Observe(1, costs[1])
	}
	if best := search.Best(); best != 0 {
		t.Errorf("got point %d", best)
	}
}

func TestCostsThatNeverDifferBreakNothing(t *testing.T) {
	search := New(grid(2), 1)
	for range 40 {
		search.Observe(search.Next(), 3)
	}
	if best := search.Best(); best != search.tried[0] {
		t.Errorf("got point %d, and not the first", best)
	}
}
