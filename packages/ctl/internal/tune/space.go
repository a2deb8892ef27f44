package tune

import (
	"cmp"
	"math"

	"fastiov/packages/internal/nodeapi"
)

// mostPerCPU bounds the starts at once that are tried.
const mostPerCPU = 4

// candidates lists the limits that are worth a try and agree with node.toml's own, the present ones first.
func candidates(present, own nodeapi.Limits, cpus, pods int) []nodeapi.Limits {
	all, listed := []nodeapi.Limits{present}, map[nodeapi.Limits]bool{present: true}
	var vary func(limits nodeapi.Limits, stages []nodeapi.Stage)
	vary = func(limits nodeapi.Limits, stages []nodeapi.Stage) {
		if len(stages) > 0 {
			for _, eighths := range []int{1, 2, 4, 6, 8} {
				*limits.Of(stages[0]) = (limits.Starts*eighths + 7) / 8
				vary(limits, stages[1:])
			}
		} else if limits = own.Or(limits).Binding(); !listed[limits] {
			all, listed[limits] = append(all, limits), true
		}
	}
	// Neighbours differ by a third or more, as a smaller step is lost in the noise.
	for step := 1; step <= 2*mostPerCPU*cpus; step *= 2 {
		for _, starts := range []int{step, step * 3 / 2} {
			if starts <= min(pods, mostPerCPU*cpus) {
				vary(nodeapi.Limits{Starts: cmp.Or(own.Starts, starts)}, nodeapi.Stages[1:])
			}
		}
	}
	return all
}

// coordinates are logarithmic, since a step from 1 to 2 matters as much as one from 8 to 16.
func coordinates(all []nodeapi.Limits, pods int) (points [][]float64) {
	most := 2
	for _, limits := range all {
		most = max(most, min(limits.Starts, pods))
	}
	for _, limits := range all {
		var point []float64
		for _, stage := range nodeapi.Stages {
			limit := min(cmp.Or(*limits.Of(stage), limits.Starts), most)
			point = append(point, math.Log(float64(limit))/math.Log(float64(most)))
		}
		points = append(points, point)
	}
	return points
}
