// Package hugepages sizes pools of the pages that guests live in, on the host and in a guest.
package hugepages

// Size is that of one page, in bytes.
const Size = 2 << 20

// RoundUp returns the bytes of the fewest pages that hold so many.
func RoundUp(bytes int64) int64 { return (bytes + Size - 1) &^ (Size - 1) }

// Reserve calls resize, which writes a pool's nr_hugepages and reads it back, until the pool has its pages or
// stops growing. Any signal, such as those of Go's scheduler, ends that write early and without an error.
func Reserve(pages int, resize func() (int, error)) (got int, err error) {
	const mostFruitlessWrites = 3
	for fruitless := 0; fruitless < mostFruitlessWrites; fruitless++ {
		before := got
		if got, err = resize(); err != nil || got >= pages {
			break
		}
		if got > before {
			fruitless = 0
		}
	}
	return got, err
}
