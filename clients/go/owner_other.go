//go:build !unix

package threadd

import "io/fs"

// The daemon runs on unix only; from elsewhere it is reached over TCP.
func owned(fs.FileInfo) bool { return false }
