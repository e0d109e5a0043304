"""Names of C++ and Rust functions: how they are read, and how they are shortened."""

import pytest

from fastlsprof._os.demangle import _cpp_demangler, demangle
from fastlsprof._output.text.table import fit_name


@pytest.mark.skipif(_cpp_demangler() is None, reason="needs the C++ runtime")
def test_cpp():
    assert demangle(b"_ZN5shape4areaEid") == "shape::area(int, double)"


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("_RNvNtCs1_3app5shape4area", "app::shape::area"),
        ("_RNvCs1_3app4main.llvm.123", "app::main"),
        ("_RNCNvCs1_3app4mains_0B3_", "app::main::{closure#1}"),
        ("_RINvCs1_3app4sortRShTjEE", "app::sort::<&[u8], (usize,)>"),
        ("_RINvCs1_3app3padAlj10_Kb1_Kln5_E", "app::pad::<[i32; 16], true, -5>"),
        ("_RNvMCs1_3appNtB2_4Disc4area", "<app::Disc>::area"),
        ("_RNvXCs1_3appNtB2_4DiscNtB2_5Shape4area", "<app::Disc as app::Shape>::area"),
        ("_RINvCs1_3app4callFUKCdEbE", 'app::call::<unsafe extern "C" fn(f64) -> bool>'),
        (
            "_RINvCs1_3app3sumQL_DNtB2_4Iterp4ItemmEL_E",
            "app::sum::<&mut dyn app::Iter<Item = u32>>",
        ),
        ("_RNvCs1_3appu7caf_dma", "app::café"),
        ("_ZN3app4main17h0123456789abcdefE", "app::main"),
        (
            "_ZN40_$LT$app..Disc$u20$as$u20$app..Shape$GT$4area17h0123456789abcdefE.llvm.9",
            "<app::Disc as app::Shape>::area",
        ),
    ],
)
def test_rust(symbol, name):
    assert demangle(symbol.encode()) == name


@pytest.mark.parametrize("symbol", ["_Z", "i", "_R", "_Rewind", "_RNvB_1a", "_RINvC1a1fTB7_B7_EE"])
def test_what_cannot_be_read_stays_as_it_is(symbol):
    assert demangle(symbol.encode()) == symbol


def test_a_symbol_that_is_no_text():
    assert demangle(b"\xff") == "\\xff"


@pytest.mark.parametrize(
    ("name", "fitted"),
    [
        ("shape::area(int, double)", "shape::area(int, double)"),
        ("shape::Disc<std::pair<int, int>>::area(int, double)", "shape::Disc<…>::area(…)"),
        ("std::operator<<(std::ostream&, char const*, long)", "std::operator<<(…)"),
        ("<app::Vec<fn(u8) -> u8, Heap> as Drop>::drop", "<app::Vec<…> as Drop>::drop"),
        ("arrow::compute::internal::kernels::sort(int)", "arrow::com…l::kernels::sort(…)"),
        ("AVeryLongClassName.a_very_long_method_name", "…sName.a_very_long_method_name"),
    ],
)
def test_a_long_name_keeps_its_beginning_and_its_function(name, fitted):
    assert fit_name(name, 30) == fitted
