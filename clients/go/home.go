package threadd

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"runtime"
	"strings"
)

// The longest socket path on macOS. Linux allows 107 bytes.
const socketPathBytes = 103

// homeSocket is the socket in THREADD_HOME, or in the platform's data directory.
func homeSocket() (string, error) {
	home := os.Getenv("THREADD_HOME")
	if home == "" {
		data := os.Getenv("XDG_DATA_HOME")
		switch {
		case filepath.IsAbs(data):
		case runtime.GOOS == "darwin":
			data = "~/Library/Application Support"
		default:
			data = "~/.local/share"
		}
		home = data + "/threadd"
	}
	return absolute(strings.TrimRight(expanded(home), "/") + "/threadd.sock")
}

// expanded expands a leading ~ or ~user, since a value from a settings file passes no shell.
func expanded(path string) string {
	first, rest, _ := strings.Cut(path, "/")
	name, found := strings.CutPrefix(first, "~")
	if !found {
		return path
	}
	if home, err := os.UserHomeDir(); name == "" && err == nil {
		return home + "/" + rest
	}
	account, err := user.Current()
	if name != "" {
		account, err = user.Lookup(name)
	}
	if err != nil {
		return path
	}
	return account.HomeDir + "/" + rest
}

// absolute keeps "..", which filepath.Abs would resolve without regard to symbolic links.
func absolute(path string) (string, error) {
	if filepath.IsAbs(path) {
		return path, nil
	}
	directory, err := os.Getwd()
	if err != nil {
		return "", invalid("cannot resolve the path %q: %v", path, err)
	}
	return directory + "/" + path, nil
}

// shortened is a path to the socket that is short enough to connect to.
func shortened(socket string) (string, error) {
	if len(socket) <= socketPathBytes {
		return socket, nil
	}
	directory, name := filepath.Split(socket)
	directory = strings.TrimSuffix(directory, "/")
	// Avoid TMPDIR, which may itself be too long for a socket's path.
	links := fmt.Sprintf("/tmp/threadd-%d", os.Getuid())
	digest := sha256.Sum256([]byte(directory))
	link := fmt.Sprintf("%s/%x", links, digest[:16])
	if err := linkPrivately(directory, link); err != nil {
		return "", failure("UNAVAILABLE", err, "%s is too long a path for a socket, and %s, for "+
			"short links to it, cannot be used: %v", directory, links, err)
	}
	return link + "/" + name, nil
}

func linkPrivately(directory, link string) error {
	links := filepath.Dir(link)
	if err := os.Mkdir(links, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	found, err := os.Lstat(links)
	if err != nil {
		return err
	}
	if !found.IsDir() || !owned(found) || found.Mode()&0o077 != 0 {
		return errors.New("it is not private to you; remove it, or use a shorter path")
	}
	if err := os.Symlink(directory, link); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
