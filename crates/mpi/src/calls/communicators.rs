//! Communicators and groups.

use nearwire::comm::{Group, Likeness};

use super::prelude::*;
use crate::communicator::{Shape, rank_among};
use crate::export::Parameter;

impl Parameter for Group {
    type C = MPI_Group;

    fn accept(handle: MPI_Group, _: &'static str) -> Result<Self> {
        let library = library()?;
        if handle == MPI_GROUP_EMPTY { Ok(library.world.group().include([])?) } else { library.groups.get(handle) }
    }
}

calls!(
    fn MPI_Comm_size(comm: Communicator, size: Out<c_int>) -> Result<()> {
        size.set(comm.size() as c_int);
        Ok(())
    }

    fn MPI_Comm_rank(comm: Communicator, rank: Out<c_int>) -> Result<()> {
        rank.set(comm.rank() as c_int);
        Ok(())
    }

    fn MPI_Comm_compare(comm1: Communicator, comm2: Communicator, result: Out<c_int>) -> Result<()> {
        result.set(match comm1.compare(comm2) {
            Likeness::Identical => MPI_IDENT,
            Likeness::Congruent => MPI_CONGRUENT,
            Likeness::Similar => MPI_SIMILAR,
            Likeness::Unequal => MPI_UNEQUAL,
        });
        Ok(())
    }

    fn MPI_Comm_dup(comm: Communicator, newcomm: Out<MPI_Comm>) -> Result<()> {
        let shape = match comm.grid() {
            Ok(grid) => Shape::Grid(grid.sub(&vec![true; grid.dims().len()])?.into()),
            Err(_) => Shape::Plain(comm.duplicate()?),
        };
        comm.adopt(Some(shape)).map(|handle| newcomm.set(handle))
    }

    fn MPI_Comm_split(comm: Communicator, color: c_int, key: c_int, newcomm: Out<MPI_Comm>) -> Result<()> {
        if color < 0 && color != MPI_UNDEFINED {
            return fail!(MPI_ERR_ARG, "color is {color}, and cannot be negative unless it is MPI_UNDEFINED");
        }
        let made = comm.split(u32::try_from(color).ok(), key.into())?;
        comm.adopt(made.map(Shape::Plain)).map(|handle| newcomm.set(handle))
    }

    fn MPI_Comm_create(comm: Communicator, group: Group, newcomm: Out<MPI_Comm>) -> Result<()> {
        let made = comm.create(&group).map_err(invalid_as(MPI_ERR_GROUP))?;
        comm.adopt(made.map(Shape::Plain)).map(|handle| newcomm.set(handle))
    }

    fn MPI_Comm_free(comm: Out<MPI_Comm>) -> Result<()> {
        library()?.communicators.free(comm).map(drop)
    }

    fn MPI_Comm_group(comm: Communicator, group: Out<MPI_Group>) -> Result<()> {
        library().map(|library| group.set(library.groups.insert(comm.group().clone())))
    }

    fn MPI_Group_size(group: Group, size: Out<c_int>) -> Result<()> {
        size.set(group.size() as c_int);
        Ok(())
    }

    fn MPI_Group_rank(group: Group, rank: Out<c_int>) -> Result<()> {
        rank.set(group.rank_of(library()?.world.rank()).map_or(MPI_UNDEFINED, |rank| rank as c_int));
        Ok(())
    }

    fn MPI_Group_incl(group: Group, n: usize, ranks: Array<c_int>, newgroup: Out<MPI_Group>) -> Result<()> {
        let ranks = ranks.slice(n, "ranks")?.iter().map(|&rank| rank_among(group.size(), rank, MPI_ERR_RANK));
        let made = group.include(ranks.collect::<Result<Vec<_>>>()?).map_err(invalid_as(MPI_ERR_RANK))?;
        newgroup.set(if n == 0 { MPI_GROUP_EMPTY } else { library()?.groups.insert(made) });
        Ok(())
    }

    fn MPI_Group_free(group: Out<MPI_Group>) -> Result<()> {
        if group.get() != MPI_GROUP_EMPTY {
            library()?.groups.free(group)?;
        }
        group.set(MPI_GROUP_NULL);
        Ok(())
    }
);
