//go:build lab

package control

import (
	"testing"
	"time"
)

func TestLabControllersAndEtcdDownForAMinute(t *testing.T) { testOutage(t, time.Minute) }
