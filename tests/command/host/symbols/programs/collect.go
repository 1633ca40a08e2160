// Allocates and sorts on four goroutines, so that the collector and the scheduler run too.
package main

import (
	"fmt"
	"sort"
	"sync"
	"time"
)

func work(until time.Time) {
	for time.Now().Before(until) {
		words := map[string][]int{}
		for n := 0; n < 20000; n++ {
			key := fmt.Sprint(n * 7919 % 1009)
			words[key] = append(words[key], -n)
		}
		for _, numbers := range words {
			sort.Ints(numbers)
		}
	}
}

func main() {
	var done sync.WaitGroup
	for n := 0; n < 4; n++ {
		done.Add(1)
		go func() { defer done.Done(); work(time.Now().Add(2 * time.Second)) }()
	}
	done.Wait()
}
