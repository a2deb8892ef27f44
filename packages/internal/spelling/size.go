package spelling

import (
	"strconv"
	"strings"
)

// The units of memory.
const (
	KiB = 1 << 10
	MiB = 1 << 20
	GiB = 1 << 30
	TiB = 1 << 40
)

// MaxSize is beyond any machine's memory, and small enough that sums of sizes can't overflow.
const MaxSize = 1024 * TiB

// Quantity splits "1.5 GiB" into its number and its unit, in lower case. It takes no sign, exponent
// or comma: "1,024" is two different numbers in two countries.
func Quantity(text string) (number float64, unit string, ok bool) {
	text = strings.TrimSpace(text)
	unit = strings.TrimLeft(text, "0123456789.")
	number, err := strconv.ParseFloat(strings.TrimSuffix(text, unit), 64)
	return number, strings.ToLower(strings.TrimSpace(unit)), err == nil
}

// Size reads an amount of memory. M, MB, Mi and MiB all count in powers of 1024, as they do for
// QEMU and the kernel. Only zero may lack a unit.
func Size(text string) (bytes int64, ok bool) {
	number, unit, ok := Quantity(text)
	if !ok || unit == "" {
		return 0, ok && number == 0
	}
	for power, prefix := range []string{"", "k", "m", "g", "t"} {
		if unit == prefix || unit == prefix+"b" || power > 0 && (unit == prefix+"i" || unit == prefix+"ib") {
			number *= float64(int64(1) << (10 * power))
			return int64(number), number <= MaxSize
		}
	}
	return 0, false
}

// FormatSize writes an amount of memory in the largest unit that shows it exactly.
func FormatSize(bytes int64) string {
	switch {
	case bytes != 0 && bytes%GiB == 0:
		return strconv.FormatInt(bytes/GiB, 10) + " GiB"
	case bytes%MiB == 0:
		return strconv.FormatInt(bytes/MiB, 10) + " MiB"
	}
	return strconv.FormatInt(bytes, 10) + " B"
}
