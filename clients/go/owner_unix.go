//go:build unix

package threadd

import (
	"io/fs"
	"os"
	"syscall"
)

func owned(file fs.FileInfo) bool {
	return int(file.Sys().(*syscall.Stat_t).Uid) == os.Getuid()
}
