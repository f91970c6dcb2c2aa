//go:build !purego

#include "textflag.h"

// amd64 never reorders a store with earlier stores, so a plain move releases.
TEXT ·StoreRelease(SB), NOSPLIT, $0-16
	MOVQ word+0(FP), AX
	MOVQ v+8(FP), BX
	MOVQ BX, (AX)
	RET

// MFENCE also orders the non-temporal stores that large copies use.
TEXT ·Fence(SB), NOSPLIT, $0-0
	MFENCE
	RET

TEXT ·Pause(SB), NOSPLIT, $0-0
	PAUSE
	RET
