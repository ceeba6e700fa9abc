package batch

import "slices"

// Split returns the result of try for each item. One bad item often fails its whole batch, as one
// bad row fails an INSERT. So the items whose error satisfies oneAtFault are tried again in halves,
// and those in halves again, until the bad item stands alone and only it keeps the error.
func Split[T any](items []T, try func([]T) []error, oneAtFault func(error) bool) []error {
	errs := try(items)
	if len(items) == 1 {
		return errs
	}
	var suspects []int
	for i, err := range errs {
		if err != nil && oneAtFault(err) {
			suspects = append(suspects, i)
		}
	}
	for half := range slices.Chunk(suspects, max(1, (len(suspects)+1)/2)) {
		part := make([]T, len(half))
		for j, i := range half {
			part[j] = items[i]
		}
		for j, err := range Split(part, try, oneAtFault) {
			errs[half[j]] = err
		}
	}
	return errs
}

// All returns the results of a batch of n items that succeeded or failed as one.
func All(n int, err error) []error {
	return slices.Repeat([]error{err}, n)
}
