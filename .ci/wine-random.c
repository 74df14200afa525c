// Rust's standard library gets its random numbers from ProcessPrng in bcryptprimitives.dll. Windows 10 has that
// library and Wine 8 does not, so this stands in for it with the older function that Wine has.

#include <windows.h>

#include <ntsecapi.h>

__declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE *buffer, SIZE_T length) {
    return RtlGenRandom(buffer, (ULONG)length);
}
