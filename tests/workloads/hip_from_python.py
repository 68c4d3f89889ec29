"""Launches the kernel NAME of the code object PATH through ctypes."""
import ctypes
import sys

hip = ctypes.CDLL("libamdhip64.so.5")


def training_step(kernel, arguments):
    assert hip.hipModuleLaunchKernel(kernel, 2, 1, 1, 64, 1, 1, 0, None, arguments, None) == 0


def main(path, name):
    module, kernel, data = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
    assert hip.hipModuleLoad(ctypes.byref(module), path.encode()) == 0
    assert hip.hipModuleGetFunction(ctypes.byref(kernel), module, name.encode()) == 0
    for _ in range(100):
        training_step(kernel, (ctypes.c_void_p * 1)(ctypes.addressof(data)))
    assert hip.hipDeviceSynchronize() == 0


main(*sys.argv[1:])
