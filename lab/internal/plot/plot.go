// Package plot draws the benchmark's two kinds of chart as SVG. Every axis begins at 0.
package plot

import (
	"fmt"
	"html"
	"math"
	"strings"
)

// The first is for what matters least. The others stay apart for colour-blind readers.
var colours = []string{"#c8ccd2", "#56b4e9", "#d55e00", "#009e73", "#0072b2", "#e69f00", "#cc79a7"}

const (
	width, top, right, bottom = 860.0, 62.0, 50.0, 48.0
	// letter is about the width of one.
	letter = 6.6
)

// canvas is a chart in the making, whose plot area begins at left and has this height.
type canvas struct {
	strings.Builder
	left, height, mostX float64
}

func newCanvas(title string, legend []string, firstColour int, left, height float64) *canvas {
	c := &canvas{left: left, height: height}
	c.add(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %g %g" font-family="sans-serif" font-size="12">`, width, top+height+bottom)
	c.add(`<rect width="100%%" height="100%%" fill="#fff"/>`)
	c.add(`<text x="%.0f" y="22" font-size="15">%s</text>`, left, html.EscapeString(title))
	x := left
	for i, label := range legend {
		c.add(`<rect x="%.0f" y="36" width="11" height="11" fill="%s"/>`, x, colour(firstColour+i))
		c.text(x+15, 46, "start", label)
		x += 30 + letter*float64(len(label))
	}
	return c
}

func colour(index int) string { return colours[index%len(colours)] }

func (c *canvas) add(format string, values ...any) { fmt.Fprintf(c, format+"\n", values...) }

func (c *canvas) text(x, y float64, anchor, text string) {
	if text != "" {
		c.add(`<text x="%.1f" y="%.1f" text-anchor="%s">%s</text>`, x, y, anchor, html.EscapeString(text))
	}
}

func (c *canvas) x(value float64) float64 { return c.left + value/c.mostX*(width-c.left-right) }

// ticks returns round values from 0 to most, or just beyond it.
func ticks(most float64) (values []float64) {
	if most <= 0 {
		most = 1
	}
	step := math.Pow(10, math.Floor(math.Log10(most))-1)
	for _, factor := range []float64{2, 2.5, 2} {
		if most/step > 10 {
			step *= factor
		}
	}
	for i := 0.0; i < most/step+1-1e-9; i++ {
		values = append(values, i*step)
	}
	return values
}

func (c *canvas) horizontalAxis(label string, most float64) {
	marks := ticks(most)
	c.mostX = marks[len(marks)-1]
	for _, mark := range marks {
		c.add(`<path d="M%.1f %gv%g" stroke="#e6e8eb"/>`, c.x(mark), top, c.height)
		c.text(c.x(mark), top+c.height+16, "middle", fmt.Sprintf("%.4g", mark))
	}
	c.text(c.x(c.mostX/2), top+c.height+36, "middle", label)
}

// Point is one of a Line's.
type Point struct{ X, Y float64 }

// Line joins points.
type Line struct {
	Label  string
	Points []Point
}

// Lines draws lines over two axes.
func Lines(title, xLabel, yLabel string, lines []Line) string {
	var most Point
	var legend []string
	for _, line := range lines {
		legend = append(legend, line.Label)
		for _, p := range line.Points {
			most = Point{max(most.X, p.X), max(most.Y, p.Y)}
		}
	}
	c, marks := newCanvas(title, legend, 1, 64, 320), ticks(most.Y)
	y := func(value float64) float64 { return top + c.height*(1-value/marks[len(marks)-1]) }
	c.horizontalAxis(xLabel, most.X)
	for _, mark := range marks {
		c.add(`<path d="M%g %.1fH%g" stroke="#e6e8eb"/>`, c.left, y(mark), width-right)
		c.text(c.left-6, y(mark)+4, "end", fmt.Sprintf("%.4g", mark))
	}
	c.add(`<text transform="translate(18 %g) rotate(-90)" text-anchor="middle">%s</text>`, top+c.height/2, html.EscapeString(yLabel))
	for i, line := range lines {
		var points []string
		for _, p := range line.Points {
			points = append(points, fmt.Sprintf("%.1f,%.1f", c.x(p.X), y(p.Y)))
		}
		c.add(`<polyline points="%s" fill="none" stroke="%s" stroke-width="2"/>`, strings.Join(points, " "), colour(1+i))
	}
	return c.String() + "</svg>\n"
}

// Span is a stretch of a Row. Colour is its place in the legend.
type Span struct {
	From, To float64
	Colour   int
}

// Row is one bar. Its Dot and Range are drawn unless they are zero.
type Row struct {
	Label, Note string
	Spans       []Span
	Dot         float64
	Range       [2]float64
}

func (r Row) end() float64 {
	end := max(r.Dot, r.Range[1])
	for _, span := range r.Spans {
		end = max(end, span.To)
	}
	return end
}

// Bars draws rows over one axis.
func Bars(title, xLabel string, legend []string, rows []Row) string {
	left, most, pitch := 0.0, 0.0, min(22, max(13, 360/float64(len(rows)+1)))
	for _, row := range rows {
		left, most = max(left, 20+letter*float64(len(row.Label))), max(most, row.end())
	}
	c := newCanvas(title, legend, 0, left, pitch*float64(len(rows)))
	c.horizontalAxis(xLabel, most)
	for i, row := range rows {
		middle := top + pitch*(float64(i)+0.5)
		c.text(left-8, middle+4, "end", row.Label)
		for _, span := range row.Spans {
			c.add(`<path d="M%.1f %.1fH%.1f" stroke="%s" stroke-width="%.1f"/>`, c.x(span.From), middle, c.x(span.To), colour(span.Colour), 0.75*pitch)
		}
		if row.Range[1] > 0 {
			c.add(`<path d="M%.1f %.1fH%.1f" stroke="#000"/>`, c.x(row.Range[0]), middle, c.x(row.Range[1]))
		}
		if row.Dot > 0 {
			c.add(`<circle cx="%.1f" cy="%.1f" r="2.5"/>`, c.x(row.Dot), middle)
		}
		c.text(c.x(row.end())+6, middle+4, "start", row.Note)
	}
	return c.String() + "</svg>\n"
}
