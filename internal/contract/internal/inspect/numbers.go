package inspect

import "math/big"

// Bound is one end of a range of numbers.
type Bound struct {
	At   *big.Rat // nil for none
	open bool
	Side int // -1 for the lower end, 1 for the upper
}

// Within reports whether b keeps out all that other does.
func (b Bound) Within(other Bound) bool {
	if other.At == nil || b.At == nil {
		return other.At == nil
	}
	beyond := b.At.Cmp(other.At) * b.Side
	return beyond < 0 || beyond == 0 && (b.open || !other.open)
}

// Whole moves the bound inward to an integer that it allows.
func (b Bound) Whole() Bound {
	if b.At == nil {
		return b
	}
	floor := new(big.Int).Div(b.At.Num(), b.At.Denom())
	if nearest := (Bound{new(big.Rat).SetInt(floor), false, b.Side}); !nearest.Within(b) {
		floor.Sub(floor, big.NewInt(int64(b.Side)))
	}
	return Bound{new(big.Rat).SetInt(floor), false, b.Side}
}

// Bounds returns the minimum, exclusiveMinimum, maximum and exclusiveMaximum of s, in that order.
func Bounds(s *schema) [4]Bound {
	return [4]Bound{{s.Minimum, false, -1}, {s.ExclusiveMinimum, true, -1}, {s.Maximum, false, 1}, {s.ExclusiveMaximum, true, 1}}
}

// Interval holds a range's ends by side.
type Interval map[int]Bound

// Empty reports whether no number is in the range.
func (ends Interval) Empty() bool {
	low, high := ends[-1], ends[1]
	if low.At == nil || high.At == nil {
		return false
	}
	order := low.At.Cmp(high.At)
	return order > 0 || order == 0 && (low.open || high.open)
}

// Numbers returns the range of the numbers, or of the integers, that pass the bounds of all the schemas.
func Numbers(all []*schema, integers bool) Interval {
	ends := Interval{-1: {Side: -1}, 1: {Side: 1}}
	for _, s := range all {
		for _, b := range Bounds(s) {
			if integers {
				b = b.Whole()
			}
			if b.Within(ends[b.Side]) {
				ends[b.Side] = b
			}
		}
	}
	return ends
}
