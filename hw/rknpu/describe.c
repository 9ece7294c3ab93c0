/* Command words as text. */
#include "base/memory.h"
#include "hw/rknpu/registers.h"
#include "hw/rknpu/task.h"

/* The fields that vary between tasks, of registers that have several. */
static const struct {
    RknpuOffset offset;
    const char *name;
    int low, high;
} fields[] = {
    {CNA_CONV_CON1, "CONV_MODE", 0, 3},
    {CNA_CONV_CON1, "IN_PRECISION", 4, 6},
    {CNA_CONV_CON1, "PROC_PRECISION", 7, 9},
    {CNA_CONV_CON1, "GROUP_LINE_OFF", 29, 29},
    {CNA_CONV_CON3, "CONV_X_STRIDE", 0, 2},
    {CNA_CONV_CON3, "CONV_Y_STRIDE", 3, 5},
    {CNA_CONV_CON3, "ATROUS_X_DILATION", 16, 20},
    {CNA_CONV_CON3, "ATROUS_Y_DILATION", 21, 25},
    {CNA_DATA_SIZE0, "DATAIN_HEIGHT", 0, 10},
    {CNA_DATA_SIZE0, "DATAIN_WIDTH", 16, 26},
    {CNA_DATA_SIZE1, "DATAIN_CHANNEL", 0, 15},
    {CNA_DATA_SIZE1, "DATAIN_CHANNEL_REAL", 16, 29},
    {CNA_WEIGHT_SIZE2, "WEIGHT_KERNELS", 0, 13},
    {CNA_WEIGHT_SIZE2, "WEIGHT_HEIGHT", 16, 20},
    {CNA_WEIGHT_SIZE2, "WEIGHT_WIDTH", 24, 28},
    {CNA_CBUF_CON0, "DATA_BANK", 0, 3},
    {CNA_CBUF_CON0, "WEIGHT_BANK", 4, 7},
    {CNA_CBUF_CON0, "DATA_REUSE", 12, 12},
    {CNA_CBUF_CON0, "WEIGHT_REUSE", 13, 13},
    {CNA_PAD_CON0, "PAD_TOP", 0, 3},
    {CNA_PAD_CON0, "PAD_LEFT", 4, 7},
    {CNA_FC_DATA_SIZE0, "DMA_HEIGHT", 0, 10},
    {CNA_FC_DATA_SIZE0, "DMA_WIDTH", 16, 29},
    {CORE_MISC_CFG, "QD_EN", 0, 0},
    {CORE_MISC_CFG, "DW_EN", 1, 1},
    {CORE_MISC_CFG, "PROC_PRECISION", 8, 10},
    {CORE_DATAOUT_SIZE_0, "DATAOUT_WIDTH", 0, 15},
    {CORE_DATAOUT_SIZE_0, "DATAOUT_HEIGHT", 16, 31},
    {DPU_FEATURE_MODE_CFG, "FLYING_MODE", 0, 0},
    {DPU_FEATURE_MODE_CFG, "OUTPUT_MODE", 1, 2},
    {DPU_FEATURE_MODE_CFG, "CONV_MODE", 3, 4},
    {DPU_FEATURE_MODE_CFG, "BURST_LEN", 5, 8},
    {DPU_FEATURE_MODE_CFG, "COMB_USE", 31, 31},
    {DPU_DATA_FORMAT, "PROC_PRECISION", 0, 2},
    {DPU_DATA_FORMAT, "BS_MUL_SHIFT_VALUE_NEG", 4, 9},
    {DPU_DATA_FORMAT, "BN_MUL_SHIFT_VALUE_NEG", 10, 15},
    {DPU_DATA_FORMAT, "IN_PRECISION", 26, 28},
    {DPU_DATA_FORMAT, "OUT_PRECISION", 29, 31},
    {DPU_DATA_CUBE_CHANNEL, "CHANNEL", 0, 12},
    {DPU_DATA_CUBE_CHANNEL, "ORIG_CHANNEL", 16, 28},
    {DPU_BS_CFG, "BS_BYPASS", 0, 0},
    {DPU_BS_CFG, "BS_ALU_BYPASS", 1, 1},
    {DPU_BS_CFG, "BS_MUL_BYPASS", 4, 4},
    {DPU_BS_CFG, "BS_RELU_BYPASS", 6, 6},
    {DPU_BS_CFG, "BS_RELUX_EN", 7, 7},
    {DPU_BS_CFG, "BS_ALU_SRC", 8, 8},
    {DPU_BS_CFG, "BS_ALU_ALGO", 16, 19},
    {DPU_BS_MUL_CFG, "BS_MUL_SRC", 0, 0},
    {DPU_BS_MUL_CFG, "BS_MUL_SHIFT_VALUE", 8, 13},
    {DPU_BS_MUL_CFG, "BS_MUL_OPERAND", 16, 31},
    {DPU_BS_OW_CFG, "OW_SRC", 0, 0},
    {DPU_BS_OW_CFG, "OD_BYPASS", 1, 1},
    {DPU_BS_OW_CFG, "SIZE_E_0", 2, 4},
    {DPU_BS_OW_CFG, "SIZE_E_1", 5, 7},
    {DPU_BS_OW_CFG, "SIZE_E_2", 8, 10},
    {DPU_WDMA_SIZE_1, "WIDTH_WDMA", 0, 12},
    {DPU_WDMA_SIZE_1, "HEIGHT_WDMA", 16, 28},
    {DPU_BN_CFG, "BN_BYPASS", 0, 0},
    {DPU_BN_CFG, "BN_ALU_BYPASS", 1, 1},
    {DPU_BN_CFG, "BN_MUL_BYPASS", 4, 4},
    {DPU_BN_CFG, "BN_RELU_BYPASS", 6, 6},
    {DPU_BN_CFG, "BN_RELUX_EN", 7, 7},
    {DPU_BN_CFG, "BN_ALU_SRC", 8, 8},
    {DPU_BN_CFG, "BN_ALU_ALGO", 16, 19},
    {DPU_BN_MUL_CFG, "BN_MUL_SRC", 0, 0},
    {DPU_BN_MUL_CFG, "BN_MUL_SHIFT_VALUE", 8, 13},
    {DPU_BN_MUL_CFG, "BN_MUL_OPERAND", 16, 31},
    {DPU_EW_CFG, "EW_BYPASS", 0, 0},
    {DPU_EW_CFG, "EW_OP_BYPASS", 1, 1},
    {DPU_EW_CFG, "EW_OP_TYPE", 2, 2},
    {DPU_EW_CFG, "EW_OP_SRC", 6, 6},
    {DPU_EW_CFG, "EW_LUT_BYPASS", 7, 7},
    {DPU_EW_CFG, "EW_OP_CVT_BYPASS", 8, 8},
    {DPU_EW_CFG, "EW_RELU_BYPASS", 9, 9},
    {DPU_EW_CFG, "EW_RELUX_EN", 10, 10},
    {DPU_EW_CFG, "EW_ALU_ALGO", 16, 19},
    {DPU_EW_CFG, "EDATA_SIZE", 22, 23},
    {DPU_EW_CFG, "EW_DATA_MODE", 28, 29},
    {DPU_EW_CFG, "EW_CVT_ROUND", 30, 30},
    {DPU_EW_CFG, "EW_CVT_TYPE", 31, 31},
    {DPU_EW_CVT_SCALE_VALUE, "EW_OP_CVT_SCALE", 0, 15},
    {DPU_EW_CVT_SCALE_VALUE, "EW_OP_CVT_SHIFT", 16, 21},
    {DPU_OUT_CVT_SCALE, "OUT_CVT_SCALE", 0, 15},
    {DPU_OUT_CVT_SCALE, "FP32TOFP16_EN", 16, 16},
    {DPU_OUT_CVT_SHIFT, "OUT_CVT_SHIFT", 0, 11},
    {DPU_OUT_CVT_SHIFT, "MINUS_EXP", 12, 19},
    {DPU_OUT_CVT_SHIFT, "CVT_ROUND", 30, 30},
    {DPU_OUT_CVT_SHIFT, "CVT_TYPE", 31, 31},
    {RDMA_ERDMA_CFG, "ERDMA_DISABLE", 0, 0},
    {RDMA_ERDMA_CFG, "ERDMA_DATA_SIZE", 2, 3},
    {RDMA_ERDMA_CFG, "ERDMA_DATA_MODE", 30, 31},
    {RDMA_FEATURE_MODE_CFG, "FLYING_MODE", 0, 0},
    {RDMA_FEATURE_MODE_CFG, "CONV_MODE", 1, 2},
    {RDMA_FEATURE_MODE_CFG, "MRDMA_FP16TOFP32_EN", 3, 3},
    {RDMA_FEATURE_MODE_CFG, "MRDMA_DISABLE", 4, 4},
    {RDMA_FEATURE_MODE_CFG, "PROC_PRECISION", 5, 7},
    {RDMA_FEATURE_MODE_CFG, "COMB_USE", 8, 10},
    {RDMA_FEATURE_MODE_CFG, "BURST_LEN", 11, 14},
    {RDMA_FEATURE_MODE_CFG, "IN_PRECISION", 15, 17},
};

static int word_offset(uint64_t word) {
    return (int)(word & 0xFFFF);
}

static const char *register_name(int offset) {
    for (int i = 0; i < RKNPU_REGISTERS; i++)
        if (rknpu_registers[i].offset == offset)
            return rknpu_registers[i].name;
    return "unknown";
}

static void describe_write(uint64_t word, Text *text) {
    int offset = word_offset(word);
    uint32_t value = rknpu_word_value(word);
    text_printf(text, "0x%04X %-26s 0x%08X", offset, register_name(offset), value);
    for (int i = 0; i < COUNT_OF(fields); i++) {
        uint32_t field = (value & UINT32_MAX >> (31 - fields[i].high)) >> fields[i].low;
        if ((int)fields[i].offset == offset && field)
            text_printf(text, " %s=%u", fields[i].name, field);
    }
}

static bool is_table_entry(uint64_t word) {
    return word_offset(word) == DPU_LUT_ACCESS_DATA;
}

int rknpu_word_describe(const uint64_t *words, int count, int index, Text *text) {
    text_printf(text, "%4d  ", index);
    if (words[index] == 0)
        text_printf(text, "nothing");
    else if (words[index] == RKNPU_MARKER)
        text_printf(text, "marker");
    else
        describe_write(words[index], text);
    while (index + 1 < count && is_table_entry(words[index]) && is_table_entry(words[index + 1]))
        text_printf(text, " %d", (int16_t)rknpu_word_value(words[++index]));
    return index + 1;
}

void rknpu_words_describe(const uint64_t *words, int count, Text *text) {
    for (int i = 0; i < count;) {
        i = rknpu_word_describe(words, count, i, text);
        text_printf(text, "\n");
    }
}
