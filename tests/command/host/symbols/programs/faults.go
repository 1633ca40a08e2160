// Faults in main.fill.
package main

import "syscall"

//go:noinline
func fill(pages []byte) {
	for at := 0; at < len(pages); at += 65536 {
		pages[at] = 1
	}
}

func main() {
	pages, _ := syscall.Mmap(-1, 0, 200*65536, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON)
	syscall.Madvise(pages, syscall.MADV_NOHUGEPAGE)
	fill(pages)
}
