package worker

import (
	"runtime"
	"testing"
	"testing/synctest"
	"time"
)

func TestACoreIsLentOnlyWhileItIsUsedAndNeverTheLast(t *testing.T) {
	cores, mayChange := Cores, mayChangeProcs
	Cores, mayChangeProcs = 3, true
	defer func() { Cores, mayChangeProcs = cores, mayChange }()
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))

	synctest.Test(t, func(t *testing.T) {
		loans := make([]loan, 3)
		procsWhileUsing := func(count int) int {
			for range 5 {
				for i := range count {
					loans[i].renew()
				}
				time.Sleep(loanPeriod * 3 / 4)
			}
			synctest.Wait()
			return runtime.GOMAXPROCS(0)
		}
		for _, step := range [][2]int{{3, 1}, {1, 2}, {0, 3}} {
			if got := procsWhileUsing(step[0]); got != step[1] {
				t.Errorf("with %d children spinning, Go has %d cores", step[0], got)
			}
		}
	})
}
