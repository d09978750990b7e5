// What a request does, as in bench/live/work.hpp.
package main

import (
	"math"
	"math/rand"
)

var seeds int64

func newRandom() *rand.Rand {
	seeds++
	return rand.New(rand.NewSource(job.seed<<32 + seeds))
}

func exponential(random *rand.Rand, mean int64) int64 {
	return int64(random.ExpFloat64() * float64(mean))
}

// Indices, not pointers, so that the collector has nothing to scan.
type line struct {
	next, visits uint64
	_            [48]byte
}

type workingSet []line

func newWorkingSet(bytes int64) workingSet {
	lines, random := make(workingSet, bytes/64), newRandom()
	for i := range lines {
		lines[i].next = uint64(i)
	}
	for i := len(lines) - 1; i > 0; i-- {
		j := random.Intn(i)
		lines[i].next, lines[j].next = lines[j].next, lines[i].next
	}
	return lines
}

func (lines workingSet) walk() {
	at := uint64(0)
	for range lines {
		here := &lines[at]
		here.visits++
		at = here.next
	}
}

//go:noinline
func (lines workingSet) read() (at uint64) {
	for range lines {
		at = lines[at].next
	}
	return at
}

//go:noinline
func compute(nanos int64) uint64 {
	value := uint64(3)
	for steps := int64(float64(nanos) * float64(job.steps) / 1e6); steps > 0; steps-- {
		value = value*value + 1
	}
	return value
}

type arrays struct {
	a, b, c []uint64
	at      int
}

func newArrays(bytes int64) *arrays {
	size := larger(bytes/24, 1)
	all := make([]uint64, 3*size)
	for i := range all {
		all[i] = 1
	}
	return &arrays{a: all[:size], b: all[size : 2*size], c: all[2*size:]}
}

func (m *arrays) multiply() {
	side, b := int(math.Sqrt(float64(len(m.a)))), m.b
	for row := 0; row < side; row++ {
		for column := 0; column < side; column++ {
			sum := uint64(0)
			for k, value := range m.a[row*side : (row+1)*side] {
				sum += value * b[k*side+column]
			}
			m.c[row*side+column] = sum
		}
	}
}

func (m *arrays) stream() {
	stop := m.at + 10922
	if stop > len(m.a) {
		stop = len(m.a)
	}
	a, b, c := m.a[m.at:stop], m.b[m.at:stop], m.c[m.at:stop]
	for i := range a {
		a[i] = b[i] + 3*c[i]
	}
	m.at = stop % len(m.a)
}
