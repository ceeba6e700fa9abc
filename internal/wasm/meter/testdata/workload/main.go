// Command workload exports a function whose result depends on much of Go's
// runtime: maps, sorting, recursion, goroutines, stack growth and the collector.
package main

import "slices"

func main() {}

//go:wasmexport work
func work(seed uint64) uint64 {
	counts := map[uint64]int{}
	var values []uint64
	for range 20_000 {
		seed = seed*6364136223846793005 + 1442695040888963407
		values = append(values, seed>>40)
		counts[seed>>54]++
	}
	slices.Sort(values)

	parts := make(chan uint64)
	go func() {
		defer close(parts)
		for _, v := range values[:200] {
			buffer := make([]byte, 50_000)
			copy(buffer[v%1000:], "some bytes to move")
			parts <- uint64(buffer[500]) + depth(v%2000) + uint64(float64(v)*1.5)
		}
	}()
	sum := uint64(counts[7])
	for part := range parts {
		sum = sum*31 + part
	}
	return sum
}

func depth(n uint64) uint64 {
	if n == 0 {
		return 1
	}
	return depth(n-1)*3 + n
}
