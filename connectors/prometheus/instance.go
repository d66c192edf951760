package prometheus

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// An id is not used again this soon after a push, by when Prometheus will have scraped the gateway.
const reuseAfter = 5 * time.Minute

// instance is the value of the `instance` label that this process pushes under.
//
// A push replaces all that has the same job and instance, so copies need names of their own. But the gateway forgets
// nothing, so a new name for every run would fill it. So ids are kept in files, and a run locks one that is idle.
type instance struct {
	name string
	file *os.File // Nil if there is nowhere to keep an id.
}

func claimInstance(gateway, job string) instance {
	id := strings.ToLower(rand.Text()[:8])
	file := lockIdleFile(fmt.Sprintf("%.8x", sha256.Sum256([]byte(gateway+" "+job))))
	if file != nil {
		if kept, _ := io.ReadAll(file); len(kept) > 0 {
			id = string(kept)
		} else {
			_, _ = file.WriteString(id)
		}
	}
	host, _ := os.Hostname()
	return instance{host + "-" + id, file}
}

func lockIdleFile(group string) *os.File {
	cache, err := os.UserCacheDir()
	folder := filepath.Join(cache, "rp-connect-python", "push", group)
	if err != nil || os.MkdirAll(folder, 0o700) != nil {
		return nil
	}
	for number := 0; ; number++ {
		file, err := os.OpenFile(filepath.Join(folder, strconv.Itoa(number)), os.O_RDWR|os.O_CREATE, 0o600)
		if err != nil {
			return nil
		}
		if err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
			if info, err := file.Stat(); err == nil && (info.Size() == 0 || time.Since(info.ModTime()) > reuseAfter) {
				return file
			}
		}
		_ = file.Close()
		if err != nil && err != syscall.EWOULDBLOCK { //nolint:errorlint // Flock returns a bare Errno.
			return nil
		}
	}
}

func (i instance) notePush() {
	if i.file != nil {
		_ = os.Chtimes(i.file.Name(), time.Time{}, time.Now())
	}
}

func (i instance) release() {
	if i.file != nil {
		_ = i.file.Close()
	}
}
